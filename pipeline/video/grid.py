"""A picture as coarse cells, in which changes are counted."""

import math
from collections.abc import Iterable

import cv2
import numpy as np

from streamocr.pipeline.sources.frames import TimedFrame
from streamocr.pipeline.video.thresholds import LEAST_LOOK
from streamocr.stages.ocr.geometry import Rect
from streamocr.stages.shapes.tensors import Array

CELLS = 80  # along the longer side
CELL = 8  # pixels of luma a side, as they are compared; chroma has half as many
CONTEXT = np.ones((3, 7), np.uint8)  # cells; a line belongs in one look


class Grid:
    def __init__(self, whole: Rect) -> None:
        self.whole, self.pitch = whole, max(math.ceil(max(whole) / CELLS), 4)
        self.shape = math.ceil(whole.height / self.pitch), math.ceil(whole.width / self.pitch)

    def reduced(self, frame: TimedFrame, plane: int) -> Array:
        cell, (rows, columns) = CELL // 2 if plane else CELL, self.shape
        width, height = (max(side * cell // self.pitch, 1) for side in self.whole[2:])
        small = cv2.resize(frame.plane(plane), (width, height))
        margins = 0, rows * cell - height, 0, columns * cell - width
        return cv2.copyMakeBorder(small, *margins, cv2.BORDER_REPLICATE)

    def part(self, rect: Rect, reduced: Array) -> Array:
        """A view of the rectangle in a reduced plane."""
        scale = len(reduced) / self.shape[0] / self.pitch
        return Rect(*(round(side * scale) for side in rect)).cut(reduced)

    def under(self, rect: Rect, cells: Array) -> Array:
        """A view of the cells that the rectangle touches."""
        left, top, right, bottom = (side / self.pitch for side in rect)
        touched = Rect(math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom))
        return touched.cut(cells)

    def sums(self, reduced: Array) -> Array:
        cell = len(reduced) // self.shape[0]
        sums: Array = np.diff(np.diff(cv2.integral(reduced)[::cell, ::cell], axis=0))
        return sums

    def covering(self, rects: Iterable[Rect]) -> Array:
        cells = np.zeros(self.shape, bool)
        for rect in rects:
            self.under(rect, cells)[...] = True
        return cells

    def areas(self, cells: Array) -> list[Rect]:
        """Round each group of them, with the room that the detector needs."""
        joined = cv2.dilate(cells.view(np.uint8), CONTEXT)
        boxes = cv2.connectedComponentsWithStats(joined)[2][1:, :4] * self.pitch
        across, down = (share * max(self.whole) for share in LEAST_LOOK)
        rects = (Rect(x, y, x + width, y + height) for x, y, width, height in boxes.tolist())
        return [
            rect.grown(max(across - rect.width, 0) / 2, max(down - rect.height, 0) / 2) & self.whole
            for rect in rects
        ]
