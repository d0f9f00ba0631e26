"""A strict emulator of pyACL, for machines without an Ascend NPU. See ../README.md."""

from . import mdl, op, rt, util
from ._calls import buffers as _buffers
from ._calls import entry as _entry
from ._calls import process as _process
from ._calls import tensors as _tensors

__all__ = ["mdl", "op", "rt", "util"]

globals().update(_entry.calls_in(_process, _buffers, _tensors))
