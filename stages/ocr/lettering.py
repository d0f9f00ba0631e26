"""Clear lettering that no character accounts for.

A recogniser passes over the letters of a script that it does not know, and is sure that they are
blanks. Only the pixels can tell them from the background. Lengths are in heights of the line.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from streamocr.stages.shapes.tensors import Array

ROWS = 32  # at which a line is examined
REACH = 0.5  # from a character's middle, within which the ink is its own
LETTER_GAP = 0.27  # icons stand further apart than the letters of a word
SHORTEST_WORD = 0.9
LEAST_INK = 3  # pixels of edge in a column: those of one level stroke

LEAST_CONTRAST = 50  # levels
# Little but writing fills a long box, so these two ease from the first length to the second.
LENGTHS = 3.5, 6.5
FEWEST_EDGES = 0.47, 0.36  # of the pixels in the busiest rows; icons are solid, and specks sparse
MOST_AT_MARGINS = 0.18, 0.36  # of the edges in those rows; a texture goes on beyond its box
LEAST_BALANCE = 0.35  # of level and upright edges; stripes and rules have only one kind
MOST_REPETITION = 0.65  # dots, stars and ornaments match themselves a little further on


class Lettering(NamedTuple):
    length: float = 0.0
    share: float = 0.0
    """Of all the line's ink."""
    sharpness: float = 0.0
    """The share of the contrast that its edges cross in one pixel."""

    def reaches(self, least: "Lettering") -> bool:
        return all(own >= limit for own, limit in zip(self, least, strict=True))


def unaccounted(pixels: Array, aspect: float, places: Sequence[float]) -> Lettering:
    """The words of a straightened line that stand away from all of `places`, from 0 to 1."""
    size = max(round(ROWS * aspect), 1), ROWS
    method = cv2.INTER_AREA if len(pixels) > ROWS else cv2.INTER_LINEAR
    grey = cv2.resize(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), size, interpolation=method)
    slopes = np.abs(cv2.spatialGradient(grey), dtype=np.float32) / 8
    steepness = np.hypot(*slopes)
    steepest, (dark, light) = np.percentile(steepness, 97), np.percentile(grey, [2, 98])
    edges = steepness > steepest / 2
    inked = edges.sum(axis=0) >= LEAST_INK
    words = _words(inked & _away_from(places, len(inked)))
    if light - dark < LEAST_CONTRAST or not words.any():
        return Lettering()
    if not _is_writing(grey[:, words], (slopes * edges)[..., words], aspect):
        return Lettering()
    share = (words & inked).sum() / inked.sum()
    return Lettering(words.sum() / ROWS, share, steepest / (light - dark))


def has_room(aspect: float, places: Sequence[float]) -> bool:
    """Whether a word could stand away from all of `places`. In most lines, none could."""
    middles = [-REACH, *sorted(place * aspect for place in places), aspect + REACH]
    return any(b - a >= SHORTEST_WORD + 2 * REACH for a, b in pairwise(middles))


def _away_from(places: Sequence[float], width: int) -> Array:
    away, reach = np.ones(width, bool), round(REACH * ROWS)
    for middle in (round(place * width) for place in places):
        away[max(middle - reach, 0) : middle + reach] = False
    return away


def _words(inked: Array) -> Array:
    """The columns of each run of letters that is long enough."""
    columns, words = np.flatnonzero(inked), np.zeros_like(inked)
    for run in np.split(columns, np.flatnonzero(np.diff(columns) > LETTER_GAP * ROWS) + 1):
        if len(run) and run[-1] - run[0] >= SHORTEST_WORD * ROWS:
            words[run[0] : run[-1]] = True
    return words


def _is_writing(grey: Array, slopes: Array, aspect: float) -> bool:
    rows = slopes.any(axis=0).mean(axis=1)
    busiest = np.sort(rows)[-ROWS // 4 :].mean()
    lesser, greater = sorted(slopes.sum(axis=(1, 2)))
    return bool(
        busiest >= np.interp(grey.shape[1] / ROWS, LENGTHS, FEWEST_EDGES)
        and rows[[0, 1, -2, -1]].mean() < np.interp(aspect, LENGTHS, MOST_AT_MARGINS) * busiest
        and lesser > LEAST_BALANCE * greater
        and _repetition(grey) < MOST_REPETITION
    )


def _repetition(grey: Array) -> float:
    """The highest correlation with itself, at a shift beyond the width of a stroke."""
    width, centred = grey.shape[1], grey - grey.mean(axis=1, keepdims=True)
    power = np.abs(np.fft.rfft(centred, 2 * width)) ** 2
    sums = np.fft.irfft(power.sum(axis=0))[:width] / np.arange(width, 0, -1)
    first = int(np.argmax(sums < 0))
    return float(sums[first : max(width // 2, first + 1)].max() / (sums[0] + 1e-6))
