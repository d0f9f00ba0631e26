"""Where the evidence of edges is worth a run of the detector."""

import math
from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from streamocr.pipeline.video.edges import Evidence, Grid, gained_edges
from streamocr.stages.ocr.geometry import Rect
from streamocr.stages.shapes.tensors import Array

# The evidence that earns a look: on a quiet screen, and where looks keep finding nothing.
STILL_EVIDENCE = 3, 9
MOVING_EVIDENCE = 15, 23
FALSE_ALARMS = 4  # recent ones, at which the higher figures apply
FORGIVENESS = 5.0  # seconds over which false alarms fade
GLANCE = 0.4  # seconds between comparisons with what the detector last saw
QUIET_SHARE = 0.02  # of the cells; where more differ, the picture is footage
SHORTEST_REST, LONGEST_REST = 0.4, 6.4  # seconds between looks at a cell that keeps moving


class Novelty:
    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._reduced = np.zeros(grid.reduced_shape, np.uint8)
        self._looked = self._reduced.copy()
        self._unseen = np.ones(grid.shape, bool)
        self._restless = np.zeros(grid.shape, bool)
        self._clutter = np.zeros(grid.shape, np.float32)
        self._lately = np.zeros(grid.shape, np.float32)
        self._rest = np.full(grid.shape, SHORTEST_REST)
        self._looked_at = np.zeros(grid.shape)
        self._had_text = np.zeros(grid.shape, bool)
        self._gained = np.zeros(grid.shape, bool)
        self._false_alarms, self._time, self._glanced_at = 0.0, 0.0, -math.inf

    def areas(
        self, evidence: Evidence, time: float, tracked: Iterable[Rect], sweep: bool
    ) -> list[Rect]:
        """Where to look, outside the lines that are tracked already.

        A sweep adds every place that has gained an edge since the detector last saw it.
        """
        self._reduced = evidence.reduced
        self._false_alarms *= math.exp((self._time - time) / FORGIVENESS)
        self._time = time
        self._lately = np.maximum(evidence.fresh, 0.8 * self._lately)
        free = ~self._covering(tracked)
        cells = self._appeared(evidence.fresh * free) | self._owed(evidence.moving * free, time)
        if sweep:
            cells |= (gained_edges(self._reduced, self._looked) & free) | self._unseen
        elif time - self._glanced_at >= GLANCE:
            cells |= self._crept_in(free)
        return self._clusters(cells)

    def is_unexplained(self, areas: Iterable[Rect], text: Iterable[Rect]) -> bool:
        """Whether a look missed strokes that have appeared where text has stood before."""
        likely = self._had_text & (self._lately >= STILL_EVIDENCE[1] + 3 * self._clutter)
        cells = likely & self._covering(areas) & ~self._covering(text)
        self._lately[cells] = 0
        return bool(cells.any())

    def note_look(self, areas: Iterable[Rect], text: Sequence[Rect]) -> None:
        for area in areas:
            cells, pixels = self._grid.cells(area), self._grid.reduced_pixels(area)
            pixels.cut(self._looked)[...] = pixels.cut(self._reduced)
            cells.cut(self._unseen)[...] = False
            cells.cut(self._looked_at)[...] = self._time
            self._false_alarms += not any((area & rect).area for rect in text)
        for rect in text:  # where there was text, more is likely
            around = self._grid.cells(rect.grown(2 * rect.height, rect.height))
            around.cut(self._rest)[...] = SHORTEST_REST
            around.cut(self._clutter)[...] = 0
            self._grid.cells(rect).cut(self._had_text)[...] = True

    def _covering(self, rects: Iterable[Rect]) -> Array:
        cells, pitch = np.zeros(self._grid.shape, bool), self._grid.pitch
        for rect in rects:
            self._grid.cells(rect.grown(2 * pitch, pitch)).cut(cells)[...] = True
        return cells

    def _clusters(self, cells: Array) -> list[Rect]:
        if not cells.any():
            return []
        # The detector needs context, and the words of a line belong in one look.
        joined = cv2.dilate(cells.view(np.uint8), np.ones((5, 9), np.uint8))
        boxes = cv2.connectedComponentsWithStats(joined)[2][1:, :4] * self._grid.pitch
        return [Rect(x, y, x + w, y + h) & self._grid.whole for x, y, w, h in boxes.tolist()]

    def _appeared(self, fresh: Array) -> Array:
        # Foliage and water throw up new edges all the time; text must stand out from that.
        needed = self._needed(STILL_EVIDENCE)
        likelier = self._had_text * (needed - STILL_EVIDENCE[0]) * 0.7
        cells: Array = fresh >= needed - likelier + 3 * self._clutter
        self._clutter += 0.1 * (np.minimum(fresh, STILL_EVIDENCE[1]) - self._clutter)
        return cells

    def _crept_in(self, free: Array) -> Array:
        """On a quiet screen, what has built up too slowly or faintly to count as appearing."""
        self._glanced_at = self._time
        gained = gained_edges(self._reduced, self._looked) & free
        lasting, self._gained = gained & self._gained, gained
        cells: Array = lasting & (gained.mean() < QUIET_SHARE)
        return cells

    def _owed(self, moving: Array, time: float) -> Array:
        """Moving text never holds still, so what keeps moving is looked at, ever more seldom."""
        restless = moving >= self._needed(MOVING_EVIDENCE)
        owed: Array = restless & self._restless
        self._restless = _widened(restless)
        if not owed.any():
            return owed
        idle = time - self._looked_at
        owed = _with_rest_of_line(owed & (idle >= self._rest), moving >= MOVING_EVIDENCE[0])
        longer = np.minimum(2 * self._rest, LONGEST_REST)
        rests = np.where(idle > 2 * LONGEST_REST, SHORTEST_REST, longer)
        np.copyto(self._rest, rests, where=_widened(owed))
        return owed

    def _needed(self, evidence: tuple[int, int]) -> float:
        return float(np.interp(self._false_alarms, (1, FALSE_ALARMS), evidence))


def _with_rest_of_line(cells: Array, likely: Array) -> Array:
    """Adds the likely cells that run on sideways from the given ones."""
    runs = cv2.dilate(likely.view(np.uint8), np.ones((1, 5), np.uint8))
    runs[:, 0] = 0  # so that no run goes on into the next row
    labels = np.cumsum(runs.ravel() == 0).reshape(runs.shape)
    extended: Array = cells | (likely & np.isin(labels, labels[cells]))
    return extended


def _widened(cells: Array) -> Array:
    return cv2.dilate(cells.view(np.uint8), np.ones((3, 5), np.uint8)).view(bool)
