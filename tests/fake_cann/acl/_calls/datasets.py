"""Datasets: the buffers of one request, and the shape chosen for it."""

from dataclasses import dataclass, field

from .._core import codes
from .._core.machine import machine
from .._core.model import Gear, Shape
from .._core.stream import Mark
from .buffers import DataBuffer, destroy_wrapper
from .entry import call, require
from .tensors import TensorDesc


@dataclass
class Dataset:
    noun = "dataset"

    handles: list[int] = field(default_factory=list)
    descriptions: dict[int, int] = field(default_factory=dict)  # handles, by buffer index
    gear: Gear | None = None
    last_run: Mark | None = None

    def buffers(self) -> list[DataBuffer]:
        return [machine.get(handle, DataBuffer) for handle in self.handles]

    def describe(self, index: int, dtype: int, dims: Shape) -> None:
        machine.handles.pop(self.descriptions.get(index), None)
        tensor = TensorDesc(dtype, dims, codes.FORMATS["ND"], borrowed=True)
        self.descriptions[index] = machine.add(tensor)


@call(bare=0, needs_init=False)
def create_dataset():
    return machine.add(Dataset())


@call(needs_init=False)
def destroy_dataset(dataset: int):
    for handle in machine.get(dataset, Dataset).descriptions.values():
        del machine.handles[handle]
    destroy_wrapper(dataset, Dataset)


@call(0, needs_init=False)
def add_dataset_buffer(dataset: int, buffer: int):
    machine.get(buffer, DataBuffer)
    machine.get(dataset, Dataset).handles.append(buffer)
    return dataset


@call(bare=0, needs_init=False)
def get_dataset_num_buffers(dataset: int):
    return len(machine.get(dataset, Dataset).handles)


@call(bare=0, needs_init=False)
def get_dataset_buffer(dataset: int, index: int):
    return dataset_with(dataset, index).handles[index]


@call(0, needs_init=False)
def set_dataset_tensor_desc(dataset: int, desc: int, index: int):
    tensor = machine.get(desc, TensorDesc)
    dataset_with(dataset, index).describe(index, tensor.dtype, tensor.dims)
    return dataset


@call(bare=0, needs_init=False)
def get_dataset_tensor_desc(dataset: int, index: int):
    return dataset_with(dataset, index).descriptions.get(index, 0)


def dataset_with(handle: int, index: int) -> Dataset:
    dataset = machine.get(handle, Dataset)
    require(0 <= index < len(dataset.handles), "the dataset has no buffer at that index")
    return dataset
