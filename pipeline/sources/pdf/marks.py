"""What a PDF page shows once its text is taken away: ruling lines, and marks that may be text."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from streamocr.pipeline.regions import merged
from streamocr.pipeline.sources.pdf.visibility import SPECK, differing
from streamocr.stages.ocr.geometry import Quad, Rect, letter_size
from streamocr.stages.shapes.tensors import Array

# In the pixels of a sketch.
STRAIGHT = np.ones((1, 11), np.uint8)  # few letters have no edge that is shorter, or curved
SHORTEST_ACROSS = 30
SHORTEST_DOWN = 14
CROSSING = 7  # a rule has no edges where another crosses it
SMALLEST_MARK = 30  # in area: less than a digit of six points
LARGEST_BULLET = 8
LARGEST_COVER = 50  # a line of text hides what is under it, and a watermark does not
MARGIN = 26
BORDER = 6

MOST_AREAS = 6


def rules_and_areas(sketch: Array, lines: Sequence[Quad]) -> tuple[list[Rect], list[Rect]]:
    """In the page's full size. The areas hold all but rules, flat fills and what `lines` cover."""
    inked = _inked(sketch)
    if not inked.area:
        return [], []
    left, top, part = inked.left, inked.top, inked.cut(sketch)
    upright, level = (differing(part[1:, 1:], it) for it in (part[1:, :-1], part[:-1, 1:]))
    down, across = _opened(upright, STRAIGHT.T), _opened(level, STRAIGHT)
    marks = cv2.bitwise_or(upright - down, level - across)
    lines = [quad for quad in lines if letter_size(quad) / 2 <= LARGEST_COVER]
    for quad in lines:
        cv2.fillConvexPoly(marks, np.round(quad / 2 - (left, top)).astype(np.int32), (0,))
    rules = [it for it in _shapes(across, inked, (3, CROSSING)) if it.width >= 2 * SHORTEST_ACROSS]
    rules += [it for it in _shapes(down, inked, (CROSSING, 3)) if it.height >= 2 * SHORTEST_DOWN]
    thin = [rule for rule in rules if min(rule.width, rule.height) <= 2 * len(STRAIGHT.T)]
    return _clear_of(lines, thin), _areas(_shapes(marks, inked, (3, 7)))


def _inked(sketch: Array) -> Rect:
    """All that is not bare paper, and a little more."""
    pixels = sketch.view(np.uint32)[..., 0]
    left, top, width, height = cv2.boundingRect((pixels != pixels[0, 0]).view(np.uint8))
    if not width or min(pixels.shape) < 2:
        return Rect(0, 0, 0, 0)
    return Rect(left, top, left + width, top + height).grown(BORDER, BORDER) & Rect.of(sketch)


def _opened(edges: Array, shape: Array) -> Array:
    """With a border, or an edge that touches the crop's side would seem to go on."""
    return cv2.morphologyEx(edges, cv2.MORPH_OPEN, shape, borderValue=(0,))


def _shapes(mask: Array, place: Rect, reach: tuple[int, int]) -> Iterator[Rect]:
    """What lies within `reach` rows and columns is one shape, as the letters of a word are."""
    if cv2.hasNonZero(mask):
        joined = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones(reach, np.uint8))
        for outline in cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            x, y, width, height = cv2.boundingRect(outline)
            x, y = x + place.left + 1, y + place.top + 1
            yield Rect(2 * x, 2 * y, 2 * (x + width), 2 * (y + height))


def _clear_of(lines: Sequence[Quad], rules: Sequence[Rect]) -> list[Rect]:
    """Not underlines, nor the strokes of a shadow."""
    corners = np.reshape(lines, (-1, 4, 2))
    firsts, lasts = corners.min(axis=1) - BORDER, corners.max(axis=1) + BORDER
    return [it for it in rules if not ((firsts <= it[:2]) & (lasts >= it[2:])).all(axis=1).any()]


def _may_be_text(mark: Rect) -> bool:
    short, long = sorted((mark.width / 2, mark.height / 2))
    is_bullet = long <= LARGEST_BULLET and long - short <= 1
    return short > SPECK and short * long >= SMALLEST_MARK and not is_bullet


def _areas(marks: Iterator[Rect]) -> list[Rect]:
    areas = merged(mark.grown(2 * MARGIN, 2 * MARGIN) for mark in filter(_may_be_text, marks))
    return areas if len(areas) <= MOST_AREAS else [Rect.around(np.reshape(areas, (-1, 2)))]
