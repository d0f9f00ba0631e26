"""Tensor descriptions."""

import math
from dataclasses import dataclass

from .._core import codes
from .._core.checks import AclError, Check, refusal
from .._core.machine import machine
from .._core.tasks import size_of
from .entry import call, ints, require

UNDEFINED, STRING, BF16 = -1, 13, 27


@dataclass
class TensorDesc:
    noun = "tensor description"

    dtype: int
    dims: tuple[int, ...]
    format: int
    name: str = ""
    ranges: list[tuple[int, ...]] | None = None
    borrowed: bool = False  # a dataset owns it


@call(bare=0, needs_init=False)
def create_tensor_desc(dtype: int, dims: list, layout: int):
    shape = ints(dims)
    require(dtype in (*codes.DTYPES, UNDEFINED, STRING, BF16), f"{dtype} is no data type")
    require(layout in codes.FORMATS.values(), f"{layout} is no format")
    require(shape == (-2,) or min(shape, default=0) >= -1, f"{dims} is no shape")
    return machine.add(TensorDesc(dtype, shape, layout))


@call(bare=None, needs_init=False)
def destroy_tensor_desc(desc: int):
    if machine.get(desc, TensorDesc).borrowed:
        raise refusal(Check.BORROWED_DESCRIPTION, codes.INVALID_PARAM, "its dataset owns it")
    del machine.handles[desc]


@call(bare=None, needs_init=False)
def set_tensor_desc_name(desc: int, name: str):
    machine.get(desc, TensorDesc).name = name


@call(bare="", needs_init=False)
def get_tensor_desc_name(desc: int):
    return machine.get(desc, TensorDesc).name


@call(needs_init=False)
def set_tensor_shape_range(desc: int, ranges: list):
    tensor, pairs = machine.get(desc, TensorDesc), [ints(pair) for pair in ranges]
    require([len(pair) for pair in pairs] == [2] * len(tensor.dims), "give a pair for each axis")
    tensor.ranges = pairs


@call(bare=0, needs_init=False)
def get_tensor_desc_num_dims(desc: int):
    dims = machine.get(desc, TensorDesc).dims
    return codes.UNKNOWN_RANK if dims == (-2,) else len(dims)


@call(0, needs_init=False)
def get_tensor_desc_dim_v2(desc: int, index: int):
    dims = machine.get(desc, TensorDesc).dims
    require(index in range(len(dims)), f"there is no axis {index}")
    return dims[index]


@call([], needs_init=False)
def get_tensor_desc_dim_range(desc: int, index: int, count: int):
    tensor = machine.get(desc, TensorDesc)
    require(count >= 2, "a range has two items")
    require(tensor.dims != (-2,) and index in range(len(tensor.dims)), f"there is no axis {index}")
    if tensor.ranges is None:
        raise AclError(codes.INVALID_PARAM, "no range is stored")
    return list(tensor.ranges[index])


@call(bare=0, needs_init=False)
def get_tensor_desc_size(desc: int):
    tensor = machine.get(desc, TensorDesc)
    dtype = "float16" if tensor.dtype == BF16 else codes.DTYPES.get(tensor.dtype)
    return size_of(dtype, tensor.dims) if dtype else 0


@call(bare=0, needs_init=False)
def get_tensor_desc_element_count(desc: int):
    return math.prod(max(size, 0) for size in machine.get(desc, TensorDesc).dims)


@call(bare=UNDEFINED, needs_init=False)
def get_tensor_desc_type(desc: int):
    return machine.get(desc, TensorDesc).dtype


@call(bare=UNDEFINED, needs_init=False)
def get_tensor_desc_format(desc: int):
    return machine.get(desc, TensorDesc).format
