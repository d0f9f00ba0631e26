"""The scale to detect at: coarse first, and closer only where the text proves small."""

import math
from collections.abc import Sequence

import numpy as np

from streamocr.stages.ocr.detection import View
from streamocr.stages.ocr.geometry import Quad, Rect, length, thickness

SHORT_SIDE = 544  # a long screenshot is tiled rather than shrunk below this
SMALLEST_SCALE = 0.25
LARGEST_SCALE = 2.0
# In pixels as the detector sees them. Below this, boxes come out loose or not at all.
SMALL_INK = 5.5
LOOSEST_BOX = 20
ENOUGH_SMALL_LINES = 4
STRIP_HEIGHT = 100


def first_scale(area: Rect, megapixels: float) -> float:
    short, long = sorted((area.width, area.height))
    if long < SHORT_SIDE:
        return min(SHORT_SIDE / long, LARGEST_SCALE)
    fitting = math.sqrt(megapixels * 1e6 / area.area)
    return min(max(fitting, SHORT_SIDE / short, SMALLEST_SCALE), 1.0)


def closer_scale(view: View, quads: Sequence[Quad]) -> float | None:
    """A scale worth a second look, if a fair share of the lines were barely large enough."""
    if view.scale > 0.8 or not quads:
        return None
    closer, stride = min(2 * view.scale, 1.0), math.ceil(len(quads) / 16)
    small = stride * sum(_is_small(view, quad) for quad in quads[::stride])
    megapixels = Rect.of(view.pixels).area * closer**2 / 1e6  # the cost that the lines must earn
    return closer if small >= max(len(quads) / 4, min(megapixels, ENOUGH_SMALL_LINES)) else None


def _is_small(view: View, quad: Quad) -> bool:
    """Measures the ink, because the box round small text is loose."""
    if thickness(quad) * view.scale > LOOSEST_BOX or length(quad) < 2 * thickness(quad):
        return False
    green = Rect.around(quad).cut(view.pixels)[:, :256, 1].astype(np.int16)
    strokes = np.abs(np.diff(green)).sum(axis=1)
    inked_rows = np.count_nonzero(strokes > strokes.max(initial=0) / 3)
    return bool(0 < inked_rows * view.scale < SMALL_INK)


def or_whole_strip(quads: list[Quad], area: Rect) -> list[Quad]:
    """A line cropped with no margin is found in pieces or not at all, so it is read whole."""
    is_strip = 6 <= area.height <= min(area.width, STRIP_HEIGHT)
    if not is_strip or any(thickness(quad) < 0.7 * area.height for quad in quads):
        return quads
    return [area.quad]
