"""The cheap look: where in the picture it is worth running the detector.

It works on a reduced luma, in cells, and on the sideways edges that every script is full of.
Evidence is counted around each cell in edge pixels, weighted by their contrast.
"""

import math
from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from stages.ocr.geometry import Rect
from stages.shapes.tensors import Array

WORKING_SIDE = 1200
CELL = 8  # reduced pixels; only every second row of them is kept
EDGE, STRONG_EDGE = 40, 160  # levels of luma across two pixels
STILL = 12

# The evidence that earns a look: on a quiet screen, and where looks keep finding nothing.
STILL_EVIDENCE = 3, 9
MOVING_EVIDENCE = 16, 27
FALSE_ALARMS = 4  # recent ones, at which the higher figures apply
FORGIVENESS = 5.0  # seconds over which false alarms fade
SHORTEST_REST, LONGEST_REST = 0.4, 6.4  # seconds between looks at a cell that keeps moving

_SIDEWAYS = np.ones((1, 3), np.uint8)
_EITHER_SIDE = np.array([[1, 0, 1]], np.uint8)


class Novelty:
    def __init__(self, whole: Rect) -> None:
        self._whole = whole
        self._shrink = math.ceil(max(whole.width, whole.height) / WORKING_SIDE)
        self._pitch = CELL * self._shrink
        rows, columns = (math.ceil(side / self._pitch) for side in (whole.height, whole.width))
        self._small = np.zeros((rows * CELL // 2, columns * CELL), np.uint8)
        self._looked = np.zeros_like(self._small)
        self._unsettled = True
        # Rising edges stacked above falling ones.
        self._edges = self._known = np.vstack([self._small] * 2)
        self._unseen = np.ones((rows, columns), bool)
        self._restless = np.zeros_like(self._unseen)
        self._clutter = np.zeros((rows, columns), np.float32)
        self._rest = np.full_like(self._clutter, SHORTEST_REST)
        self._looked_at = np.zeros((rows, columns))
        self._false_alarms, self._time = 0.0, 0.0

    def probe(self, luma: Array, time: float, held: bool, tracked: Iterable[Rect]) -> Array:
        """Cells where strokes have appeared and held still, or keep moving and are owed a look.

        `held` says that this one frame is shown for as long as two probes would span.
        """
        small = self._reduced(luma)
        motion = cv2.absdiff(small, self._small)
        changed = bool(motion.max() >= STILL)
        if not (changed or self._unsettled):
            return np.zeros_like(self._unseen)
        self._small, self._unsettled = small, changed
        self._false_alarms *= math.exp((self._time - time) / FORGIVENESS)
        self._time = time
        free = ~self._cells(tracked)
        fresh, moving = (free * evidence for evidence in self._evidence(motion, held))

        # Foliage and water throw up new edges all the time; text must stand out from that.
        appeared = fresh >= self._needed(STILL_EVIDENCE) + 3 * self._clutter
        self._clutter += 0.1 * (np.minimum(fresh, STILL_EVIDENCE[1]) - self._clutter)

        restless = moving >= self._needed(MOVING_EVIDENCE)
        idle = time - self._looked_at
        owed = restless & self._restless & (idle >= self._rest)
        self._restless = _widened(restless)
        if owed.any():
            owed = _widened(owed)
            longer = np.minimum(2 * self._rest, LONGEST_REST)
            self._rest[owed] = np.where(idle > 2 * LONGEST_REST, SHORTEST_REST, longer)[owed]
        cells: Array = appeared | (restless & owed)
        return cells

    def unswept(self, tracked: Iterable[Rect]) -> Array:
        """Cells that have gained any edge, however faint, since the detector last saw them."""
        small, looked = _steps(self._small), _steps(self._looked)
        gained = cv2.compare(cv2.subtract(small, cv2.dilate(looked, _SIDEWAYS)), STILL, cv2.CMP_GT)
        cells: Array = ((_around(gained, 255) >= 8) & ~self._cells(tracked)) | self._unseen
        return cells

    def areas(self, cells: Array) -> list[Rect]:
        """Around each cluster of cells, with the context that the detector needs."""
        if not cells.any():
            return []
        joined = cv2.dilate(cells.view(np.uint8), np.ones((5, 9), np.uint8))
        boxes = cv2.connectedComponentsWithStats(joined)[2][1:, :4] * self._pitch
        return [Rect(x, y, x + w, y + h) & self._whole for x, y, w, h in boxes.tolist()]

    def note_look(self, areas: Iterable[Rect], text: Sequence[Rect], time: float) -> None:
        for area in areas:
            cells = self._in_cells(area)
            pixels = Rect(*(np.array(cells) * (CELL, CELL // 2, CELL, CELL // 2)))
            pixels.cut(self._looked)[...] = pixels.cut(self._small)
            cells.cut(self._unseen)[...] = False
            cells.cut(self._looked_at)[...] = time
            self._false_alarms += not any((area & rect).area for rect in text)
        for rect in text:  # where there was text, more is likely
            around = self._in_cells(rect.grown(2 * rect.height, rect.height))
            around.cut(self._rest)[...] = SHORTEST_REST
            around.cut(self._clutter)[...] = 0

    def _needed(self, evidence: tuple[int, int]) -> float:
        return float(np.interp(self._false_alarms, (1, FALSE_ALARMS), evidence))

    def _evidence(self, motion: Array, held: bool) -> tuple[Array, Array]:
        """For each cell, of edges that are newly still and of edges that are on the move."""
        steps = _steps(self._small)
        steady = edges = cv2.compare(steps, EDGE, cv2.CMP_GT)
        if not held:  # only the ink's side of an edge need hold still
            still = cv2.compare(cv2.erode(motion, _EITHER_SIDE), STILL, cv2.CMP_LT)
            steady = edges & self._edges & np.vstack([still, still])
        traces = cv2.dilate(cv2.compare(steps, EDGE // 2, cv2.CMP_GT), _SIDEWAYS)
        known = self._known & traces
        # Marking the neighbours too keeps a slow pan from looking new at every probe.
        self._edges, self._known = edges, known | cv2.dilate(steady, _SIDEWAYS)
        weights = cv2.min(steps, np.full_like(steps, STRONG_EDGE))
        fresh, moving = steady & ~known, edges & ~self._known
        return _around(fresh & weights, STRONG_EDGE), _around(moving & weights, STRONG_EDGE)

    def _reduced(self, luma: Array) -> Array:
        rows = luma[::2]
        height, width = (max(side // self._shrink, 1) for side in rows.shape)
        exact = rows[: height * self._shrink, : width * self._shrink]
        small = cv2.resize(exact, (width, height), interpolation=cv2.INTER_AREA)
        below, beside = self._small.shape[0] - height, self._small.shape[1] - width
        return cv2.copyMakeBorder(small, 0, below, 0, beside, cv2.BORDER_REPLICATE)

    def _cells(self, rects: Iterable[Rect]) -> Array:
        cells = np.zeros_like(self._unseen)
        for rect in rects:
            self._in_cells(rect.grown(2 * self._pitch, self._pitch)).cut(cells)[...] = True
        return cells

    def _in_cells(self, rect: Rect) -> Rect:
        pitch = self._pitch
        left, top = rect.left // pitch, rect.top // pitch
        return Rect(left, top, math.ceil(rect.right / pitch), math.ceil(rect.bottom / pitch))


def _steps(small: Array) -> Array:
    """How far the luma rises across each pixel, stacked above how far it falls."""
    steps = np.zeros((2 * len(small), small.shape[1]), np.uint8)
    left, right = small[:, :-2], small[:, 2:]
    cv2.subtract(right, left, dst=steps[: len(small), 1:-1])
    cv2.subtract(left, right, dst=steps[len(small) :, 1:-1])
    return steps


def _around(stacked: Array, unit: int) -> Array:
    """Sums around each cell. A stroke has a rising and a falling edge, so the scarcer counts."""
    for _ in range(2):  # halving is OpenCV's fast path
        stacked = cv2.resize(stacked, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    means = cv2.add(stacked[:, ::2], stacked[:, 1::2], dtype=cv2.CV_32F)
    rising, falling = (
        cv2.boxFilter(half, -1, (4, 3), normalize=False, borderType=cv2.BORDER_CONSTANT)
        for half in np.split(means, 2)
    )
    sums: Array = np.minimum(rising, falling) * np.float32(16 / unit)
    return sums


def _widened(cells: Array) -> Array:
    return cv2.dilate(cells.view(np.uint8), np.ones((3, 5), np.uint8)).view(bool)
