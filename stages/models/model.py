"""A model as a device gets it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from streamocr.stages.shapes.gearbox import Gearbox
from streamocr.stages.shapes.tensors import Signature

Role = Literal["detector", "recognizer", "tiny_detector"]  # the last is for quick looks at video
Attribute = bool | int | float | str | Sequence[int] | Sequence[float]

CONVERTED = ".om"
# These stay in fp32. Their sum over a large picture overflows fp16, and then no text is found.
AVERAGES = ("GlobalAveragePool", "ReduceMean")
# The outputs of a prepared PSE or PAN detector.
TEXT_SCORE, KERNELS = "streamocr.score", "streamocr.kernels"


class Operator(NamedTuple):
    """One Ascend operator. `outputs` are element types by name."""

    type: str
    outputs: Mapping[str, str]
    attributes: Mapping[str, Attribute]


def kind_of(value: Attribute) -> str:
    """The name that Ascend gives to an attribute's type."""
    if isinstance(value, list | tuple):
        return "list_float" if any(isinstance(item, float) for item in value) else "list_int"
    return "string" if isinstance(value, str) else type(value).__name__


@dataclass(frozen=True)
class Model:
    """An ONNX graph or an Ascend `.om` file. OCR's take RGB pixels: batch, height, width, 3."""

    name: str
    """The `Role` of an OCR model, or else the name of its scope."""
    path: Path
    gears: Gearbox
    signature: Signature
    outputs: Sequence[str] = ()
    """Their names in order; none if only the `.om` knows them."""
    alphabet: Sequence[str] = field(default=(), repr=False)
    operator: Operator | None = None
    """If given, `path` is the ONNX graph that does the same, where there is one."""
    output_bytes: int = 0
    """The room for an output whose size has no bound."""
    input_order: Sequence[str] = ()
    """For a ready `.om`: its inputs as ATC was given them."""
    weights: Sequence[Path] = ()
    """The files that hold a graph's weights, if it does not itself."""

    @property
    def is_converted(self) -> bool:
        return self.path.suffix == CONVERTED
