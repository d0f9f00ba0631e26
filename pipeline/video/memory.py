"""Lines that have gone, by their pixels: one that has jumped or come back needs no reading."""

from collections import deque
from typing import NamedTuple

import cv2
import numpy as np

from streamocr.pipeline.sources.frames import TimedFrame
from streamocr.pipeline.video.patch import Patch
from streamocr.pipeline.video.track import Track
from streamocr.stages.ocr.geometry import Quad, length, thickness
from streamocr.stages.ocr.orientation import ReadLine
from streamocr.stages.shapes.tensors import Array

LINES = 400
CANDIDATES = 2
OUTLINE = 24  # numbers, by which the likeliest are chosen


class _Entry(NamedTuple):
    line: ReadLine
    patch: Patch
    length: float
    outline: Array


class LineMemory:
    def __init__(self) -> None:
        self._entries = deque[_Entry](maxlen=LINES)

    def remember(self, track: Track, patch: Patch) -> None:
        if track.is_clean and len(track.letters) > 3 and patch.shown.all():
            line, outline = ReadLine(track.quad, track.reading), _outline(patch.pixels[patch.box])
            self._entries.append(_Entry(line, patch, length(track.quad), outline))

    def recall(self, frame: TimedFrame, quad: Quad) -> ReadLine | None:
        size, slack = length(quad), thickness(quad) * 0.7
        alike = [it for it in self._entries if abs(it.length - size) < slack]
        if not alike:
            return None
        seen = _outline(alike[0].patch.cut(frame, quad, 0)[alike[0].patch.box])
        for line, patch, *_ in sorted(alike, key=lambda it: -it.outline @ seen)[:CANDIDATES]:
            there = line.quad + (quad.mean(axis=0) - line.quad.mean(axis=0))
            found = patch.search(frame, there, 0.5, 0.4)
            if found is not None and patch.view(frame, found).holds:
                return ReadLine(found, line.reading)
        return None


def _outline(pixels: Array) -> Array:
    """How much ink there is along the line."""
    columns = pixels.std(axis=0, dtype=np.float32)[None]
    ink = cv2.resize(columns, (OUTLINE, 1), interpolation=cv2.INTER_AREA)[0]
    ink -= ink.mean()
    outline: Array = ink / (np.linalg.norm(ink) + 1e-6)
    return outline
