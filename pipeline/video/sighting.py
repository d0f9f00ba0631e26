"""What tracking reports, and spans are made from."""

import math
from collections.abc import Hashable
from typing import NamedTuple

from streamocr.stages.ocr.geometry import Quad, Rect
from streamocr.stages.ocr.recognition import Reading

BLINK = 0.05  # seconds; a still line that is away for longer has appeared anew


class Sighting(NamedTuple):
    """One reading of a line, and for how long the strokes that were read stayed the same."""

    key: Hashable
    reading: Reading
    quad: Quad
    """Where it was read."""
    place: Rect
    """Where it was last."""
    start: float
    end: float
    lingered: float
    """Until when most of its ink was there, changed or not."""
    entry: tuple[int, int] | None = None
    """Its centre at `start`, if that is not the centre of `place`."""
    live: bool = True
    moving: bool = False
    cropped: bool = False
    """It reaches the left or right edge of the picture, and may go on beyond."""
    changed_at: float = math.inf
    """When its strokes began to differ."""
    covered: bool = False
    """It ended as something like a pointer passed over it."""
    nearly_intact: bool = False
    """It ended with nearly all of its ink in place."""
    contrast: float = 255
