"""What the stages ask of a model's gears, whether they take pictures or tensors."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from streamocr.stages.shapes.tensors import Array, Shapes, Signature


class Tile(NamedTuple):
    """A window on the resized sample."""

    top: int
    left: int
    height: int
    width: int


class Layout(NamedTuple):
    """A sample resized to `size` and cut into tiles, each of which fits a `cell` of a gear."""

    size: Any
    cell: Any
    tiles: tuple[Tile, ...]


class AnyGear(Protocol):
    """One static shape for each input, with room for `batch` cells."""

    @property
    def batch(self) -> int: ...

    @property
    def pixels(self) -> int: ...

    @property
    def shapes(self) -> Shapes: ...

    def row(self, tensor: Array, number: int) -> Array:
        """The part of an input or output that belongs to one cell."""


class Gearbox(Protocol):
    def fitted(self, signature: Signature) -> "Gearbox":
        """The same rules, for the gears that a loaded model really has."""

    def lay_out(self, wanted: Any, /) -> Layout:
        """Depends on `wanted` alone, so a result never depends on what shared its batch."""

    def batches_of(self, cell: Any, /) -> Sequence[int]:
        """Ascending."""

    def gear(self, cell: Any, batch: int, /) -> AnyGear: ...
