"""Device memory, pinned host memory, and the wrappers in which pyACL takes them."""

import ctypes
from collections.abc import Iterable
from contextlib import ExitStack

import numpy as np

from streamocr.stages.devices.ascend.runtime import DTYPES, call, create, raw, release
from streamocr.stages.errors import InputError
from streamocr.stages.shapes.tensors import Array, Shape

HOST_TO_DEVICE, DEVICE_TO_HOST = 1, 2
HUGE_FIRST = 0
ND = 2
ALIGNMENT = 64


class DeviceBuffer:
    """It only ever grows, as allocating is slow. `handle` is its data buffer."""

    def __init__(self, owner: ExitStack, size: int) -> None:
        self.size = max(size, 1)
        self.address: int = call("rt.malloc", self.size, HUGE_FIRST)
        owner.callback(lambda: release("rt.free", self.address))
        self.handle = data_buffer(owner, self.address, self.size)

    def reserve(self, size: int) -> None:
        """Nothing that uses it may be queued."""
        if size > self.size:
            old, self.address, self.size = self.address, call("rt.malloc", size, HUGE_FIRST), size
            call("update_data_buffer", self.handle, self.address, self.size)
            call("rt.free", old)

    def write(self, tensor: Array) -> None:
        self.reserve(tensor.nbytes)
        if tensor.size:
            source = tensor.ctypes.data
            call("rt.memcpy", self.address, self.size, source, tensor.nbytes, HOST_TO_DEVICE)

    def read(self, shape: Shape, dtype: str) -> Array:
        tensor = np.empty(shape, dtype)
        if (size := tensor.nbytes) > self.size:
            raise InputError(f"an output of {size:,} bytes is over output_megabytes", "too_large")
        if size:
            call("rt.memcpy", tensor.ctypes.data, size, self.address, size, DEVICE_TO_HOST)
        return tensor


class PinnedBuffer(DeviceBuffer):
    """With a twin on the host, `array`, for asynchronous copies."""

    def __init__(self, owner: ExitStack, size: int, dtype: str) -> None:
        super().__init__(owner, size)
        block = call("rt.malloc_host", self.size + ALIGNMENT)
        owner.callback(release, "rt.free_host", block)
        self._host = block + -block % ALIGNMENT  # a board, unlike a card, does not align it
        memory = memoryview((ctypes.c_ubyte * self.size).from_address(self._host))
        self.array = np.frombuffer(memory, dtype, self.size // np.dtype(dtype).itemsize)

    def queue_upload(self, count: int, stream: int) -> None:
        self._queue(self.address, self._host, count, HOST_TO_DEVICE, stream)

    def queue_download(self, count: int, stream: int) -> None:
        self._queue(self._host, self.address, count, DEVICE_TO_HOST, stream)

    def _queue(self, target: int, source: int, count: int, kind: int, stream: int) -> None:
        if size := count * self.array.itemsize:
            call("rt.memcpy_async", target, self.size, source, size, kind, stream)


def data_buffer(owner: ExitStack, address: int, size: int) -> int:
    handle = create("create_data_buffer", address, size)
    owner.callback(release, "destroy_data_buffer", handle)
    return handle


def dataset(owner: ExitStack, buffers: Iterable[DeviceBuffer]) -> int:
    handle = create("mdl.create_dataset")
    owner.callback(release, "mdl.destroy_dataset", handle)
    for buffer in buffers:
        call("mdl.add_dataset_buffer", handle, buffer.handle)
    return handle


def tensor_description(owner: ExitStack, dtype: str, shape: Iterable[int]) -> int:
    handle = create("create_tensor_desc", DTYPES[dtype], list(shape), ND)
    owner.callback(raw, "destroy_tensor_desc", handle)
    return handle


def shape_of(description: int) -> Shape | None:
    """None if even its rank is unknown."""
    rank = raw("get_tensor_desc_num_dims", description)
    if rank in (-2, 2**64 - 2):  # Python may see the C constant either way
        return None
    return tuple(call("get_tensor_desc_dim_v2", description, axis) for axis in range(rank))
