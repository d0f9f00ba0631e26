"""The cheap look: where in the picture it is worth running the detector.

It works on a reduced luma, in cells, and on the sideways edges that every script is full of.
"""

import math
from collections.abc import Iterable

import cv2
import numpy as np

from stages.ocr.geometry import Rect
from stages.shapes.tensors import Array

WORKING_SIDE = 1200
CELL = 8
EDGE = 40  # levels of luma across two pixels
STILL = 12
NEW_EDGES = 10  # each way, around a cell: about one small character
BUSY_EDGES = 56  # each way, around a cell: a few characters
SHORTEST_REST, LONGEST_REST = 0.4, 6.4  # seconds between looks at a cell that keeps moving

_NEIGHBOURS = np.ones((3, 5), np.uint8)


class Novelty:
    def __init__(self, whole: Rect) -> None:
        self._whole = whole
        self._shrink = math.ceil(max(whole.width, whole.height) / WORKING_SIDE)
        self._pitch = CELL * self._shrink
        cells = math.ceil(whole.height / self._pitch), math.ceil(whole.width / self._pitch)
        self._small = np.zeros((cells[0] * CELL, cells[1] * CELL), np.uint8)
        self._edges = [np.zeros_like(self._small)] * 2
        self._known = [np.zeros_like(self._small)] * 2
        self._looked = np.zeros_like(self._small)
        self._unseen = np.ones(cells, bool)
        self._clutter = np.zeros(cells, np.float32)
        self._restless = np.zeros(cells, bool)
        self._rest = np.full(cells, SHORTEST_REST)
        self._looked_at = np.zeros(cells)
        self._unsettled = True

    def probe(self, luma: Array, time: float, held: bool, tracked: Iterable[Rect]) -> Array:
        """Cells where strokes have appeared and held still, or keep moving and are owed a look.

        `held` says that this one frame is shown for as long as two probes would span.
        """
        small, before = self._reduced(luma), self._small
        changed = cv2.norm(small, before, cv2.NORM_INF) >= STILL
        if not (changed or self._unsettled):
            return np.zeros_like(self._unseen)
        self._small, self._unsettled = small, changed
        free = ~self._cells(tracked)
        fresh, moving = self._sort_edges(small, small if held else before, held)
        # Foliage and water throw up new edges all the time; text must stand out from that.
        appeared = fresh >= NEW_EDGES + 3 * self._clutter
        self._clutter += 0.1 * (np.minimum(fresh * free, 2 * NEW_EDGES) - self._clutter)
        restless = (moving >= BUSY_EDGES) & free
        owed = restless & self._restless & (time - self._looked_at >= self._rest)
        self._rest[time - self._looked_at > 2 * LONGEST_REST] = SHORTEST_REST
        self._rest[_widened(owed)] = np.minimum(2 * self._rest[_widened(owed)], LONGEST_REST)
        self._restless = _widened(restless)
        cells: Array = (appeared & free) | (restless & _widened(owed))
        return cells

    def unswept(self, tracked: Iterable[Rect]) -> Array:
        """Cells that differ at all from when the detector last saw them."""
        differing = cv2.compare(cv2.absdiff(self._small, self._looked), STILL, cv2.CMP_GT)
        cells: Array = ((_counts(differing) >= 4) & ~self._cells(tracked)) | self._unseen
        return cells

    def areas(self, cells: Array) -> list[Rect]:
        """Around each cluster of cells, with the context that the detector needs."""
        if not cells.any():
            return []
        joined = cv2.dilate(cells.view(np.uint8), np.ones((5, 9), np.uint8))
        boxes = cv2.connectedComponentsWithStats(joined)[2][1:, :4] * self._pitch
        return [Rect(x, y, x + w, y + h) & self._whole for x, y, w, h in boxes.tolist()]

    def note_look(self, areas: Iterable[Rect], text: Iterable[Rect], time: float) -> None:
        for area in areas:
            cells, pixels = self._scaled(area, self._pitch), self._scaled(area, self._shrink)
            pixels.cut(self._looked)[...] = pixels.cut(self._small)
            cells.cut(self._unseen)[...] = False
            cells.cut(self._looked_at)[...] = time
        for rect in text:  # where there was text, more is likely
            around = self._scaled(rect.grown(4 * rect.height, 2 * rect.height), self._pitch)
            around.cut(self._rest)[...] = SHORTEST_REST
            around.cut(self._clutter)[...] = 0

    def _sort_edges(self, small: Array, before: Array, held: bool) -> tuple[Array, Array]:
        """For each cell, the edges that are newly still and those that are on the move.

        A stroke has a rising and a falling edge, so the scarcer kind is what counts.
        """
        left, right = np.roll(small, 1, axis=1), np.roll(small, -1, axis=1)
        still = cv2.compare(cv2.absdiff(small, before), STILL, cv2.CMP_LT)
        # Only the ink's side of an edge need hold still.
        still = cv2.dilate(still, np.array([[1, 0, 1]], np.uint8))
        fresh, moving = [], []
        for way, step in enumerate((cv2.subtract(right, left), cv2.subtract(left, right))):
            edges = cv2.compare(step, EDGE, cv2.CMP_GT)
            steady = edges & (edges if held else self._edges[way]) & still
            traces = cv2.dilate(cv2.compare(step, EDGE // 2, cv2.CMP_GT), _NEIGHBOURS[:, 1:-1])
            known = self._known[way] & traces
            fresh.append(_around(steady & ~known, (3, 3)))
            # Marking the neighbours too keeps a slow pan from looking new at every probe.
            self._known[way] = known | cv2.dilate(steady, _NEIGHBOURS[:, 1:-1])
            moving.append(_around(edges & ~self._known[way], (5, 2)))
            self._edges[way] = edges
        return np.minimum(*fresh), np.minimum(*moving)

    def _reduced(self, luma: Array) -> Array:
        height, width = (max(side // self._shrink, 1) for side in luma.shape)
        exact = luma[: height * self._shrink, : width * self._shrink]
        small = cv2.resize(exact, (width, height), interpolation=cv2.INTER_AREA)
        below, beside = self._small.shape[0] - height, self._small.shape[1] - width
        return cv2.copyMakeBorder(small, 0, below, 0, beside, cv2.BORDER_REPLICATE)

    def _cells(self, rects: Iterable[Rect]) -> Array:
        cells = np.zeros_like(self._unseen)
        for rect in rects:
            self._scaled(rect.grown(2 * self._pitch, self._pitch / 2), self._pitch).cut(cells)[
                ...
            ] = True
        return cells

    @staticmethod
    def _scaled(rect: Rect, pitch: int) -> Rect:
        return Rect.around(np.reshape(rect, (2, 2)) / pitch)


def _counts(mask: Array) -> Array:
    """How many pixels of each cell are set. Halving is OpenCV's fast path."""
    for _ in range(CELL.bit_length() - 1):
        mask = cv2.resize(mask, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return mask * np.float32(CELL * CELL / 255)


def _around(mask: Array, cells: tuple[int, int]) -> Array:
    return cv2.boxFilter(_counts(mask), -1, cells, normalize=False, borderType=cv2.BORDER_CONSTANT)


def _widened(cells: Array) -> Array:
    return cv2.dilate(cells.view(np.uint8), _NEIGHBOURS).view(bool)
