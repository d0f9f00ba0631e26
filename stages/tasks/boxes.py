"""Detection alone, as in Ascend's example of a scope: scales, `score`, `kernel` and boxes."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np

from streamocr.stages.errors import InputError
from streamocr.stages.models.model import KERNELS, TEXT_SCORE
from streamocr.stages.ocr.detection import Detection, View, on_picture
from streamocr.stages.ocr.geometry import Quad
from streamocr.stages.shapes.gearbox import Layout
from streamocr.stages.shapes.gears import CHANNELS, Size
from streamocr.stages.shapes.tensors import Array
from streamocr.stages.task import Part, Sample
from streamocr.stages.tasks.kernels import grown_boxes


class WithoutMaps(NamedTuple):
    """A request for the scales and boxes alone. Copying the maps costs as much as decoding them."""

    picture: Array


@dataclass(frozen=True)
class Detections:
    """The scales are the picture's size in its gear over its own. Boxes are in its own pixels."""

    h_scale: float
    w_scale: float
    boxes: Sequence[Quad]
    scores: Sequence[float]
    score: Array | None = None
    kernel: Array | None = None


@dataclass(frozen=True)
class Boxes:
    detection: Detection

    def sample(self, request: Array | WithoutMaps) -> Sample:
        return self.detection.sample(View(_picture(request), 1))

    def decode(
        self, request: Array | WithoutMaps, layout: Layout, parts: Sequence[Part]
    ) -> Detections:
        picture = _picture(request)
        maps = {name: _unpadded(output, layout) for name, output in parts[0].outputs.items()}
        if KERNELS in maps:
            score, kernel = maps[TEXT_SCORE][0], maps[KERNELS]
            found = grown_boxes(score, kernel, self.detection.box_threshold)
        else:
            score, kernel = maps["score"][0], maps["kernel"][0]
            found = self.detection.boxes(score, kernel)
        return Detections(
            layout.size.height / picture.shape[0],
            layout.size.width / picture.shape[1],
            [on_picture(quad, picture, Size(*score.shape)) for quad, _ in found],
            [mean for _, mean in found],
            *(() if isinstance(request, WithoutMaps) else (score.copy(), kernel.copy())),
        )


def _picture(request: Array | WithoutMaps) -> Array:
    picture = request.picture if isinstance(request, WithoutMaps) else request
    if not isinstance(picture, np.ndarray) or picture.shape[2:] != (CHANNELS,):
        raise InputError("the detector takes an RGB array", "unsupported")
    return picture


def _unpadded(maps: Array, layout: Layout) -> Array:
    """As maps x height x width. A network may give them smaller than its input."""
    *_, height, width = maps.shape
    down, across = layout.size.height / layout.cell.height, layout.size.width / layout.cell.width
    return maps.reshape(-1, height, width)[:, : ceil(height * down), : ceil(width * across)]
