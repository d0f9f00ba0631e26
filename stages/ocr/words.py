"""The boxes of a line's words, from the steps at which the recogniser saw their characters."""

import re

import numpy as np

from streamocr.stages.ocr.geometry import Quad, aspect
from streamocr.stages.ocr.orientation import ReadLine
from streamocr.stages.ocr.recognition import Reading
from streamocr.stages.shapes.tensors import Array

# Chinese and Japanese have no spaces, so each of their characters is a word.
UNSPACED = "\u3001-\u30ff\u3400-\u9fff\uf900-\ufaff\uff01-\uff0f\uff1a-\uff20\U00020000-\U000323af"
WORD = re.compile(f"[{UNSPACED}]|[^ {UNSPACED}]+")
# In line heights, from the middle of a word's outer character to the word's edge.
REACH = 0.4


def words_of(line: ReadLine) -> list[ReadLine]:
    """In the order of the text. Each is as thick as the line, and turned as it is."""
    quad, reading = line
    # A reading that was joined from several, or restored, no longer knows its places.
    count = len(reading.letters)
    places = reading.places or tuple((at + 0.5) / count for at in range(count))
    words, start = [], 0
    for text in WORD.findall(reading.text):
        own = slice(start, start := start + len(text))
        words.append(Reading(text, reading.scores[own], places[own]))
    extents = np.array([(min(word.places), max(word.places)) for word in words])
    edges = _widened(extents, REACH / aspect(quad))
    return [ReadLine(part_of(quad, *pair), word) for pair, word in zip(edges, words, strict=True)]


def _widened(extents: Array, reach: float) -> Array:
    """Each grows by `reach`, but never past halfway to its neighbour."""
    across = np.argsort(extents[:, 0])  # Arabic's words come from the right
    starts, ends = extents[across].T
    halfway = (ends[:-1] + starts[1:]) / 2
    edges = np.empty_like(extents)
    edges[across, 0] = np.maximum(starts - reach, np.minimum([0, *halfway], starts))
    edges[across, 1] = np.minimum(ends + reach, np.maximum([*halfway, 1], ends))
    return edges


def part_of(quad: Quad, start: float, end: float) -> Quad:
    """From `start` to `end`, in shares of its length."""
    lefts, along = quad[[0, 0, 3, 3]], quad[[1, 1, 2, 2]] - quad[[0, 0, 3, 3]]
    corners: Quad = lefts + along * np.array([start, end, end, start])[:, None]
    return corners
