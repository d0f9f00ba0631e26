"""The cheap look: evidence of text in each cell of the picture, from its sideways edges.

Every script is full of such edges. Evidence counts their pixels, weighted by contrast, around
each cell of a reduced luma.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from streamocr.stages.ocr.geometry import Rect
from streamocr.stages.shapes.tensors import Array

WORKING_SIDE = 1200
CELL = 8  # reduced pixels; only every second row of them is kept
EDGE, STRONG_EDGE = 26, 160  # levels of luma across two pixels
STILL = 12

_FLOOR = np.array([16.0])  # so that faint edges, which texture is full of, weigh little
_SIDEWAYS = np.ones((1, 3), np.uint8)
_EITHER_SIDE = np.array([[1, 0, 1]], np.uint8)


class Grid:
    """The cells that cover a picture."""

    def __init__(self, whole: Rect) -> None:
        self.whole = whole
        self.shrink = math.ceil(max(whole.width, whole.height) / WORKING_SIDE)
        self.pitch = CELL * self.shrink
        self.shape = math.ceil(whole.height / self.pitch), math.ceil(whole.width / self.pitch)
        self.reduced_shape = self.shape[0] * CELL // 2, self.shape[1] * CELL

    def cells(self, rect: Rect) -> Rect:
        pitch = self.pitch
        left, top = rect.left // pitch, rect.top // pitch
        return Rect(left, top, math.ceil(rect.right / pitch), math.ceil(rect.bottom / pitch))

    def reduced_pixels(self, rect: Rect) -> Rect:
        left, top, right, bottom = self.cells(rect)
        return Rect(left * CELL, top * CELL // 2, right * CELL, bottom * CELL // 2)

    def reduce(self, luma: Array) -> Array:
        rows = luma[::2]
        height, width = (max(side // self.shrink, 1) for side in rows.shape)
        exact = rows[: height * self.shrink, : width * self.shrink]
        small = cv2.resize(exact, (width, height), interpolation=cv2.INTER_AREA)
        below, beside = self.reduced_shape[0] - height, self.reduced_shape[1] - width
        return cv2.copyMakeBorder(small, 0, below, 0, beside, cv2.BORDER_REPLICATE)


class Evidence(NamedTuple):
    reduced: Array
    fresh: Array
    """For each cell, of edges that have newly come to hold still."""
    moving: Array
    """For each cell, of edges that are on the move."""


class EdgeMeter:
    """Depends on the frames alone, so it runs ahead with the decoder."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._reduced = np.zeros(grid.reduced_shape, np.uint8)
        self._edges = self._known = _steps(self._reduced)
        self._unsettled = True

    def measure(self, luma: Array, held: bool) -> Evidence:
        """`held` says that this one frame is shown for as long as two probes would span."""
        reduced = self._grid.reduce(luma)
        motion = cv2.absdiff(reduced, self._reduced)
        changed = bool(motion.max() >= STILL)
        if not (changed or self._unsettled):
            nothing = np.zeros(self._grid.shape, np.float32)
            return Evidence(reduced, nothing, nothing)
        self._reduced, self._unsettled = reduced, changed

        steps = _steps(reduced)
        steady = edges = _above(steps, EDGE)
        if not held:  # only the ink's side of an edge need hold still
            moved = _above(cv2.erode(motion, _EITHER_SIDE), STILL)
            steady = edges & self._edges & ~np.vstack([moved, moved])
        weights = cv2.subtract(cv2.threshold(steps, STRONG_EDGE, 0, cv2.THRESH_TRUNC)[1], _FLOOR)
        known = self._known & cv2.dilate(_above(steps, 2 * EDGE // 3), _SIDEWAYS)
        # Marking the neighbours too keeps a slow pan from looking new at every probe.
        self._edges, self._known = edges, known | cv2.dilate(steady, _SIDEWAYS)
        fresh, moving = steady & ~known, edges & ~self._known
        unit = STRONG_EDGE - _FLOOR[0]
        return Evidence(reduced, _around(fresh & weights, unit), _around(moving & weights, unit))


def gained_edges(reduced: Array, before: Array) -> Array:
    """Cells with edges, however faint, that the earlier picture did not have."""
    gain = cv2.subtract(_steps(reduced), cv2.dilate(_steps(before), _SIDEWAYS))
    cells: Array = _around(_above(gain, STILL), 255) >= 8
    return cells


def _above(values: Array, level: int) -> Array:
    return cv2.threshold(values, level, 255, cv2.THRESH_BINARY)[1]


def _steps(reduced: Array) -> Array:
    """How far the luma rises across each pixel, stacked above how far it falls."""
    steps = np.zeros((2 * len(reduced), reduced.shape[1]), np.uint8)
    left, right = reduced[:, :-2], reduced[:, 2:]
    cv2.subtract(right, left, dst=steps[: len(reduced), 1:-1])
    cv2.subtract(left, right, dst=steps[len(reduced) :, 1:-1])
    return steps


def _around(stacked: Array, unit: float) -> Array:
    """Sums around each cell. A stroke has a rising and a falling edge, so the scarcer counts."""
    for _ in range(2):  # halving is OpenCV's fast path
        stacked = cv2.resize(stacked, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    means = stacked[:, ::2].astype(np.float32) + stacked[:, 1::2]
    rising, falling = (
        cv2.boxFilter(half, -1, (4, 3), normalize=False, borderType=cv2.BORDER_CONSTANT)
        for half in np.split(means, 2)
    )
    sums: Array = np.minimum(rising, falling) * np.float32(16 / unit)
    return sums
