"""Array types, and views of flat pooled buffers."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Shapes: TypeAlias = Mapping[str, tuple[int, ...]]
Tensors: TypeAlias = Mapping[str, Array]


class TensorSpec(NamedTuple):
    """An output's element type, and the most elements that any gear gives it."""

    dtype: str
    capacity: int


def view(buffer: Array, shape: tuple[int, ...]) -> Array:
    """A tensor lies dense at the start of its buffer; the remainder is junk."""
    return buffer[: math.prod(shape)].reshape(shape)
