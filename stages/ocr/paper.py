"""Finding where a picture is blank, so that the detector can skip it."""

import numpy as np

from streamocr.stages.ocr.geometry import Rect
from streamocr.stages.shapes.tensors import Array

FAINTEST_INK = 6  # levels in any one channel; the detector sees nothing that is fainter
# In pixels as the detector sees them. On less paper than this, its boxes come out loose.
MARGIN = 48
LEAST_SIDE = 544


def inked_areas(picture: Array, area: Rect, scale: float) -> list[Rect]:
    """Bands of `area`, from the top, that hold everything in it but plain rows and columns."""
    pixels = area.cut(picture)
    rows = _inked(pixels, axis=1)
    areas = []
    for band in np.split(rows, np.flatnonzero(np.diff(rows) > LEAST_SIDE / scale + 2) + 1):
        if len(band):
            # With a plain row either side, the inside of a solid bar counts as ink too.
            columns = _inked(pixels[max(band[0] - 1, 0) : band[-1] + 2], axis=0)
            left, right = (columns[0], columns[-1] + 1) if len(columns) else (0, area.width)
            ink = Rect(int(left), int(band[0]), int(right), int(band[-1]) + 1)
            margins = (max(MARGIN, (LEAST_SIDE - it * scale) / 2) for it in (ink.width, ink.height))
            areas.append(ink.grown(*(it / scale for it in margins)).moved(*area[:2]) & area)
    return areas


def is_blank(pixels: Array) -> bool:
    coarse = pixels[::16, ::16]  # which settles it for most pictures
    return not any(len(_inked(it, axis=1)) for it in (coarse, pixels))


def _inked(pixels: Array, axis: int) -> Array:
    """The numbers of the lines of pixels that change along `axis`."""
    high = low = pixels.swapaxes(0, axis)
    while len(high) > 1:  # folding in half is many times faster than reducing along a row
        half = (len(high) + 1) // 2
        high, low = np.maximum(high[:half], high[-half:]), np.minimum(low[:half], low[-half:])
    return np.flatnonzero((high[0] - low[0]).max(axis=1) >= FAINTEST_INK)
