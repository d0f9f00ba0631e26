"""Scope 1: from a quad of a picture to its text (greedy CTC decoding)."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from streamocr.stages.ocr.geometry import Quad, aspect, length, thickness
from streamocr.stages.shapes.gearbox import Layout
from streamocr.stages.shapes.gears import Wanted
from streamocr.stages.shapes.tensors import Array
from streamocr.stages.task import Part, Sample

HEIGHT = 48
SOFTNESS = 0.045  # heights of the line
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
    squeeze: float = 0.0
    soft: bool = False
    """Whether to blur away dither, stripes and grain."""


class Reading(NamedTuple):
    """`scores` and `places` have an entry for each character that is not a space."""

    text: str
    scores: tuple[float, ...]
    places: tuple[float, ...] = ()
    """Where its middle is, from 0 at the quad's left edge to 1 at its right."""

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
        size = Wanted(HEIGHT, max(round(HEIGHT * aspect(crop.quad)), STEP), crop.squeeze)
        pixels = _straightened(crop.picture, crop.quad)
        pixels = cv2.GaussianBlur(pixels, (0, 0), SOFTNESS * len(pixels)) if crop.soft else pixels
        return Sample(pixels, size, MID_GREY)

    def decode(self, crop: Crop, layout: Layout, parts: Sequence[Part]) -> Reading:
        classes, scores, space = _stitched(parts)
        classes = np.where(
            (classes == BLANK) & (space > LIKELY_SPACE), len(self.alphabet) - 1, classes
        )
        # A character is a run of steps, and is as likely as the best of them.
        starts = np.flatnonzero(np.diff(classes, prepend=-1))
        kept = classes[starts] != BLANK
        symbols = [self.alphabet[index] for index in classes[starts][kept]]
        seen, widths = "".join(symbols), list(map(len, symbols))  # a few symbols are sequences
        best = np.maximum.reduceat(scores, starts)[kept].repeat(widths).tolist()
        middles = (starts + np.append(starts[1:], len(classes)))[kept] / 2
        places = np.minimum(middles * STEP / layout.size.width, 1).repeat(widths).tolist()
        order = logical_order(seen)
        inked = [at for at in order if not seen[at].isspace()]
        return Reading(
            " ".join("".join(seen[at] for at in order).split()),
            tuple(best[at] for at in inked),
            tuple(places[at] for at in inked),
        )


def _straightened(picture: Array, quad: Quad) -> Array:
    width, height = max(round(length(quad)), 1), max(round(thickness(quad)), 1)
    corners = np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32)
    method = cv2.INTER_CUBIC if height < 2 * HEIGHT else cv2.INTER_LINEAR  # it will be shrunk
    return cv2.warpPerspective(
        picture,
        cv2.getPerspectiveTransform(corners, quad.astype(np.float32)),
        (width, height),
        flags=method | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )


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
