"""Array types, descriptions of a model's inputs, and views of flat pooled buffers."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
Shapes: TypeAlias = Mapping[str, Shape]
Tensors: TypeAlias = Mapping[str, Array]


class Axis(NamedTuple):
    """The lengths that an axis may have. No `high` means no bound."""

    low: int = 1
    high: int | None = None

    @classmethod
    def of(cls, dim: int) -> Self:
        """From the runtimes' spelling, in which -1 is any length."""
        return cls() if dim < 0 else cls(dim, dim)

    @property
    def dim(self) -> int:
        return self.low if self.low == self.high else -1

    def holds(self, length: int) -> bool:
        return self.low <= length <= (self.high or length)

    def __str__(self) -> str:
        return str(self.dim) if self.high in (None, self.low) else f"{self.low}~{self.high}"


class TensorSpec(NamedTuple):
    dtype: str
    axes: tuple[Axis, ...]


class Signature(NamedTuple):
    """What a model takes: one of `gears`, or if there are none, any shapes that `inputs` allow."""

    inputs: Mapping[str, TensorSpec]
    gears: Sequence[Shapes] = ()

    @classmethod
    def geared(cls, dtypes: Mapping[str, str], gears: Sequence[Shapes]) -> Self:
        def axes(name: str) -> tuple[Axis, ...]:
            lengths = zip(*(gear[name] for gear in gears), strict=True)
            return tuple(Axis(min(each), max(each)) for each in lengths)

        return cls({name: TensorSpec(dtype, axes(name)) for name, dtype in dtypes.items()}, gears)


def view(buffer: Array, shape: Shape) -> Array:
    """A tensor lies dense at the start of its buffer; the remainder is junk."""
    return buffer[: math.prod(shape)].reshape(shape)


def spelled(shapes: Mapping[str, Sequence[object]]) -> str:
    """As ATC writes shapes: `data:1,40;mask:2,2`."""
    return ";".join(f"{name}:{','.join(map(str, shape))}" for name, shape in shapes.items())
