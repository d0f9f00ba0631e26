"""What the six stages need to know about a model's purpose."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeVar

from streamocr.stages.shapes.gearbox import Layout, Tile
from streamocr.stages.shapes.gears import Wanted
from streamocr.stages.shapes.tensor_gears import Given
from streamocr.stages.shapes.tensors import Array, Tensors

Request_contra = TypeVar("Request_contra", contravariant=True)
Result_co = TypeVar("Result_co", covariant=True)


class Sample(NamedTuple):
    """RGB pixels, the size at which the model should see them, and the colour to pad with."""

    pixels: Array
    size: Wanted
    padding: tuple[int, ...]


class TensorSample(NamedTuple):
    """A model's inputs as they are, and what each is."""

    tensors: Sequence[Array]
    size: tuple[Given, ...]


class Part(NamedTuple):
    """The model's outputs for one tile, padding included."""

    tile: Tile
    outputs: Tensors


class Task(Protocol[Request_contra, Result_co]):
    """Synchronous and thread-safe."""

    def sample(self, request: Request_contra, /) -> Sample | TensorSample: ...

    def decode(
        self, request: Request_contra, layout: Layout, parts: Sequence[Part], /
    ) -> Result_co:
        """`parts` cover the sample, resized to `layout.size`, row by row.

        Their outputs may be views of a slot, so the result must not keep them.
        """
