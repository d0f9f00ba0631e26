"""Where the evidence of edges is worth a run of the detector."""

import math
from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from pipeline.video.edges import Evidence, Grid, gained_edges
from stages.ocr.geometry import Rect
from stages.shapes.tensors import Array

# The evidence that earns a look: on a quiet screen, and where looks keep finding nothing.
STILL_EVIDENCE = 3, 9
MOVING_EVIDENCE = 16, 27
FALSE_ALARMS = 4  # recent ones, at which the higher figures apply
FORGIVENESS = 5.0  # seconds over which false alarms fade
SHORTEST_REST, LONGEST_REST = 0.4, 6.4  # seconds between looks at a cell that keeps moving


class Novelty:
    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._reduced = np.zeros(grid.reduced_shape, np.uint8)
        self._looked = self._reduced.copy()
        self._unseen = np.ones(grid.shape, bool)
        self._restless = np.zeros(grid.shape, bool)
        self._clutter = np.zeros(grid.shape, np.float32)
        self._rest = np.full(grid.shape, SHORTEST_REST)
        self._looked_at = np.zeros(grid.shape)
        self._false_alarms, self._time = 0.0, 0.0

    def areas(
        self, evidence: Evidence, time: float, tracked: Iterable[Rect], sweep: bool
    ) -> list[Rect]:
        """Where to look, outside the lines that are tracked already.

        A sweep adds every place that has gained an edge since the detector last saw it.
        """
        self._reduced = evidence.reduced
        self._false_alarms *= math.exp((self._time - time) / FORGIVENESS)
        self._time = time
        free = np.ones(self._grid.shape, bool)
        for rect in tracked:
            self._grid.cells(rect.grown(2 * self._grid.pitch, self._grid.pitch)).cut(free)[...] = (
                False
            )
        cells = self._appeared(evidence.fresh * free) | self._owed(evidence.moving * free, time)
        if sweep:
            cells |= (gained_edges(self._reduced, self._looked) & free) | self._unseen
        if not cells.any():
            return []
        # The detector needs context, and the words of a line belong in one look.
        joined = cv2.dilate(cells.view(np.uint8), np.ones((5, 9), np.uint8))
        boxes = cv2.connectedComponentsWithStats(joined)[2][1:, :4] * self._grid.pitch
        return [Rect(x, y, x + w, y + h) & self._grid.whole for x, y, w, h in boxes.tolist()]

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

    def _appeared(self, fresh: Array) -> Array:
        # Foliage and water throw up new edges all the time; text must stand out from that.
        cells: Array = fresh >= self._needed(STILL_EVIDENCE) + 3 * self._clutter
        self._clutter += 0.1 * (np.minimum(fresh, STILL_EVIDENCE[1]) - self._clutter)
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
