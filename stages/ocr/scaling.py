"""The scale to detect at: coarse first, and closer only where the text proves small."""

import math
from collections.abc import Sequence

import numpy as np

from stages.ocr.geometry import Quad, Rect, length, thickness

SHORT_SIDE = 544  # a long screenshot is tiled rather than shrunk below this
SMALLEST_SCALE = 0.25
LARGEST_SCALE = 2.0
SMALL_LINE = 11  # pixels, as the detector sees them; thinner lines begin to get lost
STRIP_HEIGHT = 100


def first_scale(area: Rect, megapixels: float) -> float:
    short, long = sorted((area.width, area.height))
    if long < SHORT_SIDE:
        return min(SHORT_SIDE / long, LARGEST_SCALE)
    fitting = math.sqrt(megapixels * 1e6 / area.area)
    return min(max(fitting, SHORT_SIDE / short, SMALLEST_SCALE), 1.0)


def closer_scale(quads: Sequence[Quad], scale: float) -> float | None:
    """A scale worth a second look, if several lines, and a fair share, were barely large enough."""
    thin = sum(min(thickness(quad), length(quad)) * scale < SMALL_LINE for quad in quads)
    return min(2 * scale, 1.0) if scale < 0.8 and thin >= max(4, len(quads) / 4) else None


def or_whole_strip(quads: list[Quad], area: Rect) -> list[Quad]:
    """A line cropped with no margin is found in pieces or not at all, so it is read whole."""
    is_strip = 6 <= area.height <= min(area.width, STRIP_HEIGHT)
    if not is_strip or any(thickness(quad) < 0.7 * area.height for quad in quads):
        return quads
    left, top, right, bottom = area
    return [np.array([[left, top], [right, top], [right, bottom], [left, bottom]], np.float32)]
