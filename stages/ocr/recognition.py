"""Scope 1: from a quad of a picture to its text (greedy CTC decoding)."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from stages.ocr.geometry import Quad, length, thickness
from stages.shapes.gearbox import Layout
from stages.shapes.gears import Size
from stages.shapes.tensors import Array
from stages.task import Part, Sample

HEIGHT = 48
STEP = 8  # columns of input for each step of output
BLANK = 0
OUTPUTS = ("classes", "score", "space")
# A space can stand at any step of a gap, so its probability is spread thin and blanks outvote it.
LIKELY_SPACE = 0.15
MID_GREY = (128, 128, 128)  # the padding that the networks were trained with

ARABIC_LETTERS = "\u0621-\u065f\u066e-\u06d3\ufb50-\ufdff\ufe70-\ufefc"
RIGHT_TO_LEFT = re.compile(f"[{ARABIC_LETTERS}]")
LEFT_TO_RIGHT_RUN = re.compile(r"[A-Za-z][A-Za-z\d .,:/%+-]*[A-Za-z\d]|\d+(?:[.,:/]\d+)*")


class Crop(NamedTuple):
    picture: Array
    quad: Quad


class Reading(NamedTuple):
    """`scores` holds the probability of each character that is not a space."""

    text: str
    scores: tuple[float, ...]

    @property
    def score(self) -> float:
        return sum(self.scores) / max(len(self.scores), 1)

    @property
    def letters(self) -> str:
        return self.text.replace(" ", "")


@dataclass(frozen=True)
class Recognition:
    alphabet: Sequence[str]

    def sample(self, crop: Crop) -> Sample:
        width, height = max(round(length(crop.quad)), 1), max(round(thickness(crop.quad)), 1)
        corners = np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32)
        pixels = cv2.warpPerspective(
            crop.picture,
            cv2.getPerspectiveTransform(corners, crop.quad.astype(np.float32)),
            (width, height),
            flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        return Sample(pixels, Size(HEIGHT, max(round(width * HEIGHT / height), STEP)), MID_GREY)

    def decode(self, crop: Crop, layout: Layout, parts: Sequence[Part]) -> Reading:
        classes, scores, space = _stitched(parts)
        classes = np.where(
            (classes == BLANK) & (space > LIKELY_SPACE), len(self.alphabet) - 1, classes
        )
        kept = (classes != BLANK) & (np.diff(classes, prepend=BLANK) != 0)
        seen = "".join(self.alphabet[index] for index in classes[kept])
        order = logical_order(seen)
        text, probabilities = "".join(seen[at] for at in order), scores[kept].tolist()
        inked = tuple(probabilities[at] for at in order if not seen[at].isspace())
        return Reading(" ".join(text.split()), inked)


def _stitched(parts: Sequence[Part]) -> list[Array]:
    whole = [parts[0].outputs[name].ravel() for name in OUTPUTS]
    for tile, outputs in parts[1:]:
        start = tile.left // STEP
        following = [outputs[name].ravel() for name in OUTPUTS]
        seam = _seam(whole[0][start:], following[0])
        pairs = zip(whole, following, strict=True)
        whole = [np.concatenate([head[: start + seam], tail[seam:]]) for head, tail in pairs]
    return whole


def _seam(ending: Array, following: Array) -> int:
    """The step nearest mid-overlap where both tiles see a blank, so no character straddles it."""
    distance = np.abs(np.arange(len(ending)) - len(ending) // 2)
    busy = (ending != BLANK) | (following[: len(ending)] != BLANK)
    return int(np.argmin(distance + busy * len(ending))) if len(ending) else 0


def logical_order(seen: str) -> list[int]:
    """Indices in the order of writing. Networks read left to right, so Arabic is backwards."""
    order = list(range(len(seen)))
    if RIGHT_TO_LEFT.search(seen):
        for run in LEFT_TO_RIGHT_RUN.finditer(seen):
            order[run.start() : run.end()] = reversed(range(*run.span()))
        order.reverse()
    return order
