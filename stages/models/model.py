"""A model as it is found, and as a device gets it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from stages.shapes.gears import Gears
from stages.shapes.tensors import TensorSpec

Role = Literal["detector", "recognizer"]


class ModelFiles(NamedTuple):
    """The two original graphs. An `inference.yml` beside one describes it."""

    detector: Path
    recognizer: Path


@dataclass(frozen=True)
class Model:
    """A prepared ONNX graph, whose one input is RGB pixels: batch, height, width, channel."""

    role: Role
    path: Path
    gears: Gears
    outputs: Mapping[str, TensorSpec]
    alphabet: tuple[str, ...] = ()
