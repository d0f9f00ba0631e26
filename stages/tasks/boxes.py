"""Detection alone, as in Ascend's example of a scope: scales, `score`, `kernel` and boxes."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from stages.errors import InputError
from stages.models.model import KERNELS, TEXT_SCORE
from stages.ocr.detection import Detection, View, on_picture
from stages.ocr.geometry import Quad
from stages.shapes.gearbox import Layout
from stages.shapes.gears import CHANNELS, Size
from stages.shapes.tensors import Array
from stages.task import Part, Sample
from stages.tasks.kernels import grown_boxes


@dataclass(frozen=True)
class Detections:
    """The scales are the picture's size in its gear over its own. Boxes are in its own pixels."""

    h_scale: float
    w_scale: float
    score: Array
    kernel: Array
    boxes: Sequence[Quad]
    scores: Sequence[float]


@dataclass(frozen=True)
class Boxes:
    detection: Detection

    def sample(self, picture: Array) -> Sample:
        if not isinstance(picture, np.ndarray) or picture.shape[2:] != (CHANNELS,):
            raise InputError("the detector takes an RGB array", "unsupported")
        return self.detection.sample(View(picture, 1))

    def decode(self, picture: Array, layout: Layout, parts: Sequence[Part]) -> Detections:
        outputs, size = parts[0].outputs, layout.size
        if KERNELS in outputs:
            score, kernel = (
                _unpadded(outputs[TEXT_SCORE], layout)[0],
                _unpadded(outputs[KERNELS], layout),
            )
            found = grown_boxes(score, kernel, self.detection.box_threshold)
        else:
            score, kernel = (_unpadded(outputs[name], layout)[0] for name in ("score", "kernel"))
            found = self.detection.boxes(score, kernel)
        return Detections(
            size.height / picture.shape[0],
            size.width / picture.shape[1],
            score,
            kernel,
            [on_picture(quad, picture, Size(*score.shape)) for quad, _ in found],
            [mean for _, mean in found],
        )


def _unpadded(maps: Array, layout: Layout) -> Array:
    """A copy, as maps x height x width. A network may give them smaller than its input."""
    *_, height, width = maps.shape
    down, across = layout.size.height / layout.cell.height, layout.size.width / layout.cell.width
    return maps.reshape(-1, height, width)[:, : ceil(height * down), : ceil(width * across)].copy()
