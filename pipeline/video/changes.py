"""Where the picture has changed, in any colour channel, and where it may have gained a caption."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from streamocr.pipeline.sources.frames import TimedFrame
from streamocr.pipeline.video.grid import CELL, Grid
from streamocr.pipeline.video.thresholds import CAPTION, CHANGE, EDGE, SMALL_LOOK
from streamocr.stages.ocr.geometry import Rect
from streamocr.stages.shapes.tensors import Array

LEAST_PIXELS = 2  # in a cell
SLOPE = np.array([[-2, 1], [1, 0]], np.float32)  # across plus down


class Caption(NamedTuple):
    area: Rect
    edges: Rect
    """Tightly round what is new."""


class ChangeMap:
    def __init__(self, frame: TimedFrame) -> None:
        self.grid = Grid(frame.rect)
        self._seen = self._details(frame)
        self._checked = self._luma.copy()
        self._changed_at = np.full(self.grid.shape, frame.time)

    def update(self, frame: TimedFrame, explained: Sequence[Rect]) -> Array:
        """The cells that have gained or lost detail elsewhere. They count as seen from now on."""
        planes, cells = self._details(frame), np.zeros(self.grid.shape, bool)
        self._copy(explained, self._luma, self._checked)
        for now, seen in zip(planes, self._seen, strict=True):
            self._copy(explained, now, seen)
            cells |= self._differing(now, seen)
        if cells.any():
            self._changed_at[cells] = frame.time
            for now, seen in zip(planes, self._seen, strict=True):
                size = now.shape[::-1]
                mask = cv2.resize(cells.view(np.uint8), size, interpolation=cv2.INTER_NEAREST)
                cv2.copyTo(now, mask, seen)
        return cells

    def unchanged_since(self, rect: Rect) -> float:
        return float(self.grid.under(rect, self._changed_at).max(initial=0))

    def caption(self, earlier: TimedFrame) -> Caption | None:
        """The strongest small group of new edges that have held still since `earlier`.

        Overlays are like this, and little in a scene is. Each is given once.
        """
        grid, steady = self.grid, self._steady(earlier)
        weights = grid.sums(steady) / 255
        along = cv2.blur(weights, (3, 1))
        areas = grid.areas(along >= max(CAPTION, 0.7 * along.max()))
        if not (small := [it for it in areas if it.area < SMALL_LOOK * grid.whole.area]):
            return None
        area = max(small, key=lambda it: grid.under(it, weights).max())
        self._copy([area], self._luma, self._checked)
        edges = grid.part(area, steady)
        box = cv2.boundingRect((edges > edges.max() / 2).view(np.uint8))
        x, y, width, height = (round(side * grid.pitch / CELL) for side in box)
        return Caption(area, Rect(x, y, x + width, y + height).moved(area.left, area.top))

    def _steady(self, earlier: TimedFrame) -> Array:
        new = _edges(cv2.absdiff(self._luma, self._checked))
        if new.max() <= EDGE:
            return np.zeros_like(new)
        size = _edges(self._luma)
        drift = _edges(cv2.absdiff(self._luma, self.grid.reduced(earlier, 0)))
        still = cv2.convertScaleAbs(drift, alpha=4) < size
        steady: Array = size * ((size > EDGE) & (cv2.add(new, new) > size) & still)
        return steady

    def _details(self, frame: TimedFrame) -> list[Array]:
        """The slopes of each plane, which a change of light leaves nearly as they were."""
        planes = [self.grid.reduced(frame, plane) for plane in range(3)]
        self._luma = planes[0]
        return [cv2.filter2D(plane, -1, SLOPE, delta=128) for plane in planes]

    def _copy(self, rects: Sequence[Rect], source: Array, target: Array) -> None:
        for rect in rects:
            self.grid.part(rect, target)[...] = self.grid.part(rect, source)

    def _differing(self, now: Array, seen: Array) -> Array:
        differing = cv2.absdiff(now, seen) > CHANGE
        cells: Array = self.grid.sums(differing.view(np.uint8)) >= LEAST_PIXELS
        return cells


def _edges(luma: Array) -> Array:
    return cv2.convertScaleAbs(cv2.Sobel(luma, cv2.CV_16S, 1, 0, ksize=1))
