"""Scope 1: from a quad of a picture to its text (greedy CTC decoding)."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, takewhile
from typing import NamedTuple

import cv2
import numpy as np
from bidi import get_display  # type: ignore[import-untyped]
from bidi.mirror import MIRRORED  # type: ignore[import-untyped]

from streamocr.stages.ocr.geometry import Quad, aspect, length, thickness
from streamocr.stages.ocr.scripts import Sign, sign_in_pixels, sign_in_words
from streamocr.stages.shapes.gearbox import Layout
from streamocr.stages.shapes.gears import Wanted
from streamocr.stages.shapes.tensors import Array
from streamocr.stages.task import Part, Sample

HEIGHT = 48
SOFTNESS = 0.045  # heights of the line
STEP = 8  # columns of input for each step of output
BLANK = 0
LONGEST_STACK = 5  # times its width
OUTPUTS = ("classes", "score", "space")
# A space can stand at any step of a gap, so its probability is spread thin and blanks outvote it.
LIKELY_SPACE = 0.15
MID_GREY = (128, 128, 128)  # the padding that the networks were trained with

ARABIC_LETTERS = "\u0621-\u065f\u066e-\u06d3\ufb50-\ufdff\ufe70-\ufefc"
HEBREW_LETTERS = "\u05d0-\u05f2\ufb1d-\ufb4f"  # they come from PDFs
RIGHT_TO_LEFT = re.compile(f"[{ARABIC_LETTERS}{HEBREW_LETTERS}]")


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
    sign: Sign = Sign.NONE
    """Of a script that the recogniser cannot read."""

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
        text, scores, places, _ = reading = self._greedy(layout, parts)
        in_pixels = sign_in_pixels(
            lambda: _straightened(crop.picture, crop.quad),
            layout.size.width / HEIGHT,
            scores,
            places,
        )
        if in_pixels > Sign.GARBLED and _may_be_stacked(crop.quad):
            in_pixels = Sign.GARBLED
        return reading._replace(sign=max(in_pixels, sign_in_words(text, self._letters)))

    @cached_property
    def _letters(self) -> frozenset[str]:
        return frozenset(self.alphabet)

    def _greedy(self, layout: Layout, parts: Sequence[Part]) -> Reading:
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
            " ".join(as_written(seen, order).split()),
            tuple(best[at] for at in inked),
            tuple(places[at] for at in inked),
        )


def _may_be_stacked(quad: Quad) -> bool:
    """A short box that runs up or down may hold level words, one above the other."""
    across, down = np.abs(quad[1] - quad[0])
    return bool(down > across) and aspect(quad) < LONGEST_STACK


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
    """Indices in the order of writing. Networks read from the left, so Arabic is backwards."""
    if not RIGHT_TO_LEFT.search(seen):
        return list(range(len(seen)))
    # The Unicode algorithm undoes itself. It gives only the text, so its runs are found again.
    turned, order = str(get_display(seen, base_dir="R")), list[int]()
    while (end := len(seen) - len(order)) > 0:
        starts = takewhile(lambda at: not RIGHT_TO_LEFT.match(seen, at), reversed(range(end)))
        runs = (at for at in starts if turned.startswith(seen[at:end], len(order)))
        order += range(min((at for at in runs if _is_run(seen[at:end])), default=end - 1), end)
    return order


def _is_run(text: str) -> bool:
    """Spaces either side of a bracket look the same both ways, yet they were turned."""
    return any(map(str.isalnum, text))


def as_written(seen: str, order: Sequence[int]) -> str:
    """Where the text runs from the right, a bracket is drawn as its partner."""
    if not RIGHT_TO_LEFT.search(seen):
        return seen
    forwards = {at for pair in pairwise(order) if pair[1] == pair[0] + 1 for at in pair}
    return "".join(seen[at] if at in forwards else MIRRORED.get(seen[at], seen[at]) for at in order)
