"""Cutting apart the boxes that the detector ran across a gutter, a rule or a dotted leader."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain, pairwise
from statistics import median
from typing import NamedTuple

import cv2
import numpy as np

from streamocr.stages.ocr.geometry import Quad, Rect
from streamocr.stages.ocr.layout.pieces import side_by_side
from streamocr.stages.ocr.layout.plane import pieces_of
from streamocr.stages.ocr.revision import Revision
from streamocr.stages.ocr.sheet import LINE, Sheet, runs
from streamocr.stages.ocr.words import part_of
from streamocr.stages.shapes.tensors import Array

# In line heights.
NARROWEST_GUTTER = 0.3
SPACE = 0.18  # the narrowest between words
NARROWEST_COLUMN = 7.0
SHORTEST_PART = 2.0
SHORTEST_LEADER = 1.5
DOT = 0.28
MARGIN = 0.25  # of paper, that a part keeps

FEWEST_ROWS = 4  # that a gutter runs through
MANY_ROWS = 7  # the same, if the detector saw it in none
USUAL_SPACE = 0.75, 1.5  # times the median in its line
FEWEST_DOTS = 5

Stretch = tuple[float, float]


class Gap(NamedTuple):
    """Paper between two pieces of text in one row."""

    y: float
    start: float
    end: float
    odd: bool
    """Whether it is unlike the spaces between the words beside it."""
    detected: bool = False


class Cutter:
    """Knows the gutters between the page's `quads`."""

    def __init__(self, sheet: Sheet, quads: Sequence[Quad]) -> None:
        self.sheet, self._down = sheet, np.reshape(sheet.down, (-1, 4))
        self._channels = _channels(sheet)
        self._leaders = cache(lambda box: list(_leaders(sheet, box)))
        boxes = list(sheet.level_boxes(dict(enumerate(quads))).values())
        self._inside = {box: list(_gaps(sheet.ink, self._channels, box)) for box in boxes}
        # The gap after an item's number is no evidence.
        inner = (
            gap
            for box, gaps in self._inside.items()
            for gap in gaps
            if min(gap.start - box.left, box.right - gap.end) > SHORTEST_PART * box.height
        )
        self._gaps = np.reshape(sorted(chain(_between(boxes), inner)), (-1, 5))

    def cut(self, quads: Sequence[Quad]) -> list[Quad]:
        boxes = self.sheet.level_boxes(dict(enumerate(quads)))
        parts: list[Quad] = []
        for at, quad in enumerate(quads):
            if at in boxes and (stretches := self._stretches(boxes[at])):
                parts += (part_of(quad, *shares) for shares in _kept(boxes[at], stretches))
            else:
                parts.append(quad)
        return parts

    def second_thoughts(self, quads: Sequence[Quad]) -> list[Revision]:
        """The whole of each box that lost a leader, as thin writing can pass for one."""
        boxes = self.sheet.level_boxes(dict(enumerate(quads))).items()
        return [Revision([quads[at]], uncut=True) for at, box in boxes if self._leaders(box)]

    def parts(self, revision: Revision) -> list[Revision]:
        if revision.initial:
            letter, *beside = revision.quads
            return [revision._replace(quads=[letter, *self.cut(beside)])]
        return [revision._replace(quads=[quad]) for quad in self.cut(revision.quads)]

    def _stretches(self, box: Rect) -> list[Stretch]:
        ink = self.sheet.ink
        if box.width < SHORTEST_PART * box.height:
            return []
        gaps = self._inside[box] if box in self._inside else _gaps(ink, self._channels, box)
        gutters = [(gap.start, gap.end) for gap in gaps if self._is_gutter(gap)]
        return [*gutters, *_rules_through(ink, self._down, box), *self._leaders(box)]

    def _is_gutter(self, gap: Gap) -> bool:
        """Spaces line up too, by chance or in a typewriter's face, but are like the others."""
        x, top, bottom = self._channel(gap)
        rows = self._gaps[slice(*np.searchsorted(self._gaps[:, 0], (top, bottom)))]
        rows = rows[(rows[:, 1] - LINE / 4 < x) & (x < rows[:, 2] + LINE / 4)]
        ys, starts, ends, odd, detected = rows.T
        edges = np.abs(starts - gap.start) < LINE / 4, np.abs(ends - gap.end) < LINE / 4
        flush = max(edges, key=np.count_nonzero)
        if flush.sum() < max(FEWEST_ROWS, 0.4 * len(rows), MANY_ROWS - 2 * detected[flush].sum()):
            return False
        if np.count_nonzero(np.abs(ys - gap.y) < 5 * LINE) < 3:
            return False
        columns = Rect(x, top, x, bottom).grown(NARROWEST_COLUMN * LINE, 0).cut(self._channels)
        return bool(odd.sum() >= max(len(rows) / 5, 2)) or len(runs(columns.all(axis=0))) == 1

    def _channel(self, gap: Gap) -> tuple[int, int, int]:
        """The x, top and bottom of the longest clear stroke through the gap, within sight."""
        y, start = int(gap.y), int(gap.start)
        top = max(y - 12 * LINE, 0)
        window = self._channels[top : y + 12 * LINE, start : int(gap.end)]
        x = int((window.sum(axis=0) * window[y - top]).argmax())
        first, last = next(run for run in (runs(window[:, x]) + top).tolist() if run[1] > y)
        return start + x, first, last


def _channels(sheet: Sheet) -> Array:
    """The paper that is part of a tall, clear strip."""
    ink = sheet.ink.copy()
    for rule in sheet.down:
        rule.cut(ink)[:] = 1
    strip = np.ones((FEWEST_ROWS * LINE - 5, round(NARROWEST_GUTTER * LINE) | 1), np.uint8)
    return np.logical_not(cv2.morphologyEx(ink, cv2.MORPH_CLOSE, strip))


def _gaps(ink: Array, channels: Array, box: Rect) -> Iterator[Gap]:
    """Those in the line through which a channel passes."""
    y, inner = box.centre[1], box.grown(-box.height / 2, 0)
    if box.height > 1.7 * LINE or not channels[y, inner.left : inner.right].any():
        return
    blanks = runs(~box.grown(0, -box.height / 7).cut(ink).any(axis=0))[1:-1] + box.left
    widths = np.diff(blanks).ravel()
    spaces = widths[widths > SPACE * box.height].tolist()
    usual = median(spaces) if len(spaces) > 2 else box.height / 2
    for start, end in blanks[widths >= NARROWEST_GUTTER * box.height].tolist():
        if inner.left < start and end < inner.right and channels[y, start:end].any():
            yield Gap(y, start, end, not USUAL_SPACE[0] < (end - start) / usual < USUAL_SPACE[1])


def _between(boxes: Sequence[Rect]) -> Iterator[Gap]:
    """The narrow gaps that the detector saw."""
    for left, right in side_by_side(pieces_of(np.reshape([it.quad for it in boxes], (-1, 4, 2)))):
        if right.left - left.right < 4 * right.size and left.size < 2 * right.size:
            yield Gap(right.middle, left.right, right.left, odd=True, detected=True)


def _rules_through(ink: Array, down: Array, box: Rect) -> Iterator[Stretch]:
    """Text that was typed over a rule stays whole."""
    if not len(down):
        return
    lefts, tops, rights, bottoms = down.T
    inside = (box.left + box.height / 2 < lefts) & (rights < box.right - box.height / 2)
    through = inside & (tops < box.top + box.height / 5) & (bottoms > box.bottom - box.height / 5)
    through &= bottoms - tops > 1.8 * box.height
    for left, _, right, _ in down[through].tolist():
        core = box.grown(0, -box.height / 4)
        sides = (core._replace(left=x, right=x + 1) for x in (left - 1, right))
        if not any(side.cut(ink).any() for side in sides):
            yield ((left + right) / 2,) * 2


def _leaders(sheet: Sheet, box: Rect) -> Iterator[Stretch]:
    """Rows of dots, which may go on beyond the box."""
    wider = box.grown(4 * box.height, -box.height / 6) & Rect.of(sheet.ink)
    depth = wider.cut(sheet.ink).sum(axis=0, dtype=np.int32)
    low = runs(depth < DOT * box.height)
    for start, end in low[low[:, 1] - low[:, 0] > SHORTEST_LEADER * box.height].tolist():
        if np.count_nonzero(depth[start:end]) < FEWEST_DOTS:
            continue
        marks = runs(depth[start:end] > 0) + start
        # One that touches an end of the stretch is the edge of a letter.
        marks = marks[(marks[:, 0] > start) | (start == 0)]
        marks = marks[(marks[:, 1] < end) | (end == len(depth))] + wider.left
        marks = _without_signs(marks, sheet.ink[wider.top : wider.bottom])
        if len(marks) and marks[0, 0] < box.right and marks[-1, 1] > box.left:
            first, last = marks[[0, -1], [0, 1]].tolist()
            if _is_leader(marks, wider._replace(left=first, right=last).cut(sheet.tinted), box):
                margin = MARGIN * box.height  # so that the parts' margins stop short of the dots
                yield first - margin, last + margin


def _without_signs(marks: Array, rows: Array) -> Array:
    """From one that is out of step, the last marks are the next word's sign or decimal point."""
    if len(marks) < 2:
        return marks
    widths, gaps = marks[:, 1] - marks[:, 0], marks[1:, 0] - marks[:-1, 1]
    tops = np.array([rows[:, start:end].any(axis=1).argmax() for start, end in marks.tolist()])
    is_row = len(gaps) >= FEWEST_DOTS
    odd = gaps > (1.3 * np.median(gaps) + 1 if is_row else 1)
    odd |= (widths[1:] > np.median(widths) + 1.5) | (np.abs(tops[1:] - tops[0]) > 1)
    odd &= marks[1:, 0] > marks[-1, 1] - 2.5 * LINE
    return marks[: odd.argmax() + 1] if odd.any() else marks


def _is_leader(marks: Array, pixels: Array, box: Rect) -> bool:
    rows = np.flatnonzero(pixels.mean(axis=1) > 0.02)
    # Of faded letters too, only specks are left, but at all heights.
    if not 0 < len(rows) < 1.3 * DOT * box.height:
        return False
    widths, steps = marks[:, 1] - marks[:, 0], np.diff(marks[:, 0])
    dotted = len(marks) >= FEWEST_DOTS and widths.max() < DOT * box.height
    if dotted and steps.max() < 2.5 * np.median(steps):
        return True
    # Close dots run together. Unlike a row of dashes, they are not at half height.
    off_centre = abs((rows.mean() + 0.5) / len(pixels) - 0.5) > 0.2
    return bool(off_centre and widths.sum() > 2 * SHORTEST_LEADER * box.height)


def _kept(box: Rect, stretches: Sequence[Stretch]) -> Iterator[Stretch]:
    """What is left of the box, in shares of its length."""
    edges = [(box.left, box.left), *sorted(stretches), (box.right, box.right)]
    for (before, start), (end, after) in pairwise(edges):
        left = max(start - min(MARGIN * box.height, (start - before) / 2), box.left)
        right = min(end + min(MARGIN * box.height, (after - end) / 2), box.right)
        if right - left > 0.4 * box.height:
            yield (left - box.left) / box.width, (right - box.left) / box.width
