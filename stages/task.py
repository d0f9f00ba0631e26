"""What the six stages need to know about a model's purpose."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeVar

from stages.shapes.gears import Size, Tile
from stages.shapes.tensors import Array, Tensors

Request_contra = TypeVar("Request_contra", contravariant=True)
Result_co = TypeVar("Result_co", covariant=True)


class Sample(NamedTuple):
    """RGB pixels, the size at which the model should see them, and the colour to pad with."""

    pixels: Array
    size: Size
    padding: tuple[int, ...]


class Part(NamedTuple):
    """The model's outputs for one tile, padding included."""

    tile: Tile
    outputs: Tensors


class Task(Protocol[Request_contra, Result_co]):
    """Synchronous and thread-safe."""

    def sample(self, request: Request_contra, /) -> Sample: ...

    def decode(self, request: Request_contra, size: Size, parts: Sequence[Part], /) -> Result_co:
        """`parts` cover the sample, resized to `size`, row by row."""
