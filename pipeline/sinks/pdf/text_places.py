"""Where the words of a line go in a PDF's invisible text, so that viewers find them whole."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from bidi import get_display  # type: ignore[import-untyped]
from PIL import ImageFont

from streamocr.pipeline.records import Line, Word
from streamocr.pipeline.sinks.text import printable
from streamocr.stages.ocr.geometry import Quad, aspect, length, thickness
from streamocr.stages.shapes.tensors import Array

EM = 1000
NARROWEST = 350  # Poppler takes narrower twins, as in "all", for one letter that is printed twice
WORD_GAP = 0.2  # font sizes; it also joins words whose boxes touch
DIRECTIONS = ((1, 0), (0, 1), (-1, 0), (0, -1))


class PlacedWord(NamedTuple):
    """Or a whole line, which viewers keep in order more surely."""

    text: str
    """With any space that follows, which takes none of its `length`."""
    start: Array
    """The middle of its first edge."""
    direction: tuple[int, int]
    length: float
    size: float


def placed_words(line: Line) -> Iterator[PlacedWord]:
    """All are set square, as Poppler breaks up a word that slants. A steep line goes in steps."""
    quad = np.array(line.box, float)
    along, size = quad[1] - quad[0], max(thickness(quad), 1)
    direction = max(DIRECTIONS, key=along.dot)
    square = np.multiply(direction, max(along.dot(direction), 1))
    is_steep = bool(np.linalg.norm(along - square) > size)
    course = along if is_steep else square
    for text, start, end in _extents(line, quad, by_words=is_steep or bool(line.words)):
        middle = quad.mean(axis=0) + course * ((start + end) / 2 - 0.5)
        extent = square * max(end - start, 0.001)
        yield PlacedWord(text, middle - extent / 2, direction, float(np.abs(extent).max()), size)


def _extents(line: Line, quad: Quad, by_words: bool) -> Iterator[tuple[str, float, float]]:
    """From 0 to 1 along the line. Viewers expect text as it is drawn, from the left."""
    text = str(get_display(" ".join(printable(line.text).split())))
    words = list(re.finditer("[^ ]+ ?" if by_words else ".+", text))
    if line.words and text == line.text:
        parts = iter(line.words)
        yield from ((word[0], *_measured(word[0], parts, quad)) for word in words)
        return
    edges = np.cumsum([0, *map(width_of, text)])
    for word in words:
        start, end = edges[[word.start(), word.start() + len(word[0].rstrip())]] / edges[-1]
        yield word[0], start, end


def _measured(word: str, parts: Iterator[Word], quad: Quad) -> tuple[float, float]:
    """Chinese and Japanese have a box for each character, and must not be split."""
    first = last = next(parts)
    letters = len(first.text)
    while letters < len(word.rstrip()):
        letters += len((last := next(parts)).text)
    along = (quad[1] - quad[0]) / max(length(quad), 1) ** 2
    start, end = (np.array([first.box[0], last.box[1]]) - quad[0]) @ along
    return start, end - word.endswith(" ") * min(WORD_GAP / aspect(quad), (end - start) / 2)


@cache
def width_of(letter: str) -> int:
    """As in an ordinary font, so that a word's place in its line is about right."""
    if unicodedata.east_asian_width(letter) in "WF":
        return EM
    usual = _usual_font().getlength(letter if letter.isascii() else "n")
    return max(round(usual), NARROWEST)


@cache
def _usual_font() -> ImageFont.ImageFont | ImageFont.FreeTypeFont:
    return ImageFont.load_default(EM)
