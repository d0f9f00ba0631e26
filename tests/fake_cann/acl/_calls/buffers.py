"""Data buffers: an address and a size, without owning the memory."""

from dataclasses import dataclass

from .._core.checks import Check, flag
from .._core.machine import machine
from .._core.stream import Mark
from .entry import call, require


@dataclass
class DataBuffer:
    noun = "data buffer"

    address: int
    size: int
    last_run: Mark | None = None


@call(bare=0, needs_init=False)
def create_data_buffer(pointer: int, size: int):
    require(pointer >= 0 and size >= 0, f"a data buffer cannot have {size} bytes at {pointer}")
    return machine.add(DataBuffer(pointer, size))


@call(needs_init=False)
def destroy_data_buffer(buffer: int):
    destroy_wrapper(buffer, DataBuffer)


@call(needs_init=False)
def update_data_buffer(buffer: int, pointer: int, size: int):
    target = machine.get(buffer, DataBuffer)
    require(pointer >= 0 and size >= 0, f"a data buffer cannot have {size} bytes at {pointer}")
    target.address, target.size = pointer, size


@call(bare=0, needs_init=False)
def get_data_buffer_addr(buffer: int):
    return machine.get(buffer, DataBuffer).address


@call(bare=0, needs_init=False)
def get_data_buffer_size_v2(buffer: int):
    return machine.get(buffer, DataBuffer).size


get_data_buffer_size = get_data_buffer_size_v2


def destroy_wrapper(handle: int, kind: type) -> None:
    last_run = machine.get(handle, kind).last_run
    if last_run and not last_run.confirmed:
        flag(
            Check.DESTROYED_IN_USE, f"a {kind.noun} was destroyed before its stream was waited for"
        )
    del machine.handles[handle]
