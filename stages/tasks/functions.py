"""Any model, between the user's own two functions."""

import pkgutil
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import module_from_spec, spec_from_file_location
from types import ModuleType
from typing import Any, Self

import numpy as np

from streamocr.stages.errors import ConfigError
from streamocr.stages.shapes.tensor_gears import Given
from streamocr.stages.task import Part, TensorSample

Function = Callable[..., Any]


@dataclass(frozen=True)
class Functions:
    """Without them, a request is the model's inputs and a result is its outputs."""

    preprocess: Function | None
    postprocess: Function | None

    @classmethod
    def load(cls, *functions: str | Function | None) -> Self:
        files: dict[str, ModuleType] = {}
        return cls(*(_imported(it, files) if isinstance(it, str) else it for it in functions))

    def sample(self, request: Any) -> TensorSample:
        given = self.preprocess(request) if self.preprocess else request
        if not isinstance(given, Mapping):
            given = dict(enumerate(given if isinstance(given, tuple) else [given]))
        # Copies, because a function may use one buffer for every request.
        tensors = [np.array(tensor) for tensor in given.values()]
        return TensorSample(tensors, tuple(map(Given.of, given, tensors)))

    def decode(self, request: Any, layout: object, parts: Sequence[Part]) -> Any:
        outputs = {name: tensor.copy() for name, tensor in parts[0].outputs.items()}
        return self.postprocess(outputs, request) if self.postprocess else outputs


def _imported(reference: str, files: dict[str, ModuleType]) -> Function:
    where, _, name = reference.rpartition(":")
    try:
        if where.endswith(".py"):
            files[where] = files.get(where) or _run_file(where)
            function: Function = getattr(files[where], name)
        else:
            function = pkgutil.resolve_name(reference)
    except Exception as error:  # whatever the user's module raises
        raise ConfigError(f"cannot load {reference}: {type(error).__name__}: {error}") from error
    if not callable(function):
        raise ConfigError(f"{reference} is not a function")
    return function


def _run_file(path: str) -> ModuleType:
    spec = spec_from_file_location(f"streamocr:{path}", path)
    assert spec
    assert spec.loader
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
