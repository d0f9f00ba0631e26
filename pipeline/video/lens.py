"""The pixels around one line, at a working size and with its ink bright."""

import cv2
import numpy as np

from streamocr.stages.ocr.geometry import Quad, Rect, length, letter_size
from streamocr.stages.shapes.tensors import Array

WORKING_HEIGHT = 32  # thicker lines are sampled sparsely
FAINTEST = 12  # levels of luma; below this, strokes cannot be told from noise
ROOM = 0.6  # of its height, at each end, to see a character being added
IN_PLACE = np.zeros(2)


class Lens:
    """Cuts a line's *patch* out of any frame, at an offset from where the line was read."""

    def __init__(self, luma: Array, quad: Quad) -> None:
        self.height = letter_size(quad)
        self._quad, self._whole = quad, Rect.of(luma)
        self._stride = max(int(self.height // WORKING_HEIGHT), 1)
        self.unit = max(round(self.height / self._stride), 4)
        """The line's height in pixels of a patch."""
        box = Rect.around(quad)
        self.upright = box.height > 1.5 * box.width
        margins = (ROOM * self.height, 0.2 * self.height)
        self._rect = box.grown(*margins[:: -1 if self.upright else 1]) & self._whole
        self._kernel = np.ones((self.unit // 3 | 1,) * 2, np.uint8)
        self.character = np.ones(round(0.6 * self.unit))
        self._dark = False
        as_shown = self.patch(luma, IN_PLACE)
        self._shape = as_shown.shape
        self._dark = _is_dark_ink(as_shown, self.mask(0))

    def patch(self, luma: Array, offset: Array) -> Array:
        return self._sampled(luma, self._rect, offset)

    def mask(self, overhang: float) -> Array:
        """The quad, longer by `overhang` heights at each end, less the rims that others reach."""
        quad = self._quad
        along = (quad[1] - quad[0]) / max(length(quad), 1) * (overhang * self.height)
        down = (quad[3] - quad[0]) * 0.08
        corners = quad + np.array([down - along, down + along, along - down, -along - down])
        points = np.round((corners - self._rect[:2]) / self._stride).astype(np.int32)
        mask = np.zeros(self._shape, np.uint8)
        cv2.fillConvexPoly(mask, points.clip(0, np.array(self._shape[::-1]) - 1), (1,))
        return mask.view(bool)

    def visible(self, offset: Array) -> Array | None:
        """Which pixels of the patch are on screen, or None if all are."""
        placed = self._rect.moved(*offset)
        if self._whole.holds(placed):
            return None
        shown = placed & self._whole
        mask = np.zeros((placed.height, placed.width), bool)
        shown.moved(-placed.left, -placed.top).cut(mask)[...] = True
        return mask[:: self._stride, :: self._stride]

    def relief(self, patch: Array) -> Array:
        """How far each pixel rises above its surroundings, for thin shapes only."""
        return cv2.morphologyEx(patch, cv2.MORPH_TOPHAT, self._kernel)

    def along(self, pixels: Array) -> Array:
        """Counts in a window, one character wide, that slides along the line."""
        return np.convolve(pixels.sum(axis=int(self.upright)), self.character, "same")

    def spread(self, places: Array) -> Array:
        """From places along the line to a mask of them and of half a character either side."""
        near = cv2.dilate(places.view(np.uint8)[None], np.ones((1, self.unit | 1), np.uint8))
        return (near.T if self.upright else near).view(bool)

    def search(self, luma: Array, offset: Array, patch: Array) -> Array | None:
        """The offset nearby at which `patch` fits best, to a fraction of a pixel."""
        step, whole = self._stride, np.round(offset).astype(int)
        sought, origin = self._middle(patch, self._rect.moved(*whole))
        if min(sought.shape) < 4:
            return None
        reach = round(2 * self.height / step) * step
        window = Rect(*origin, *(origin + np.array(sought.shape[::-1]) * step)).grown(reach, reach)
        fits = cv2.matchTemplate(
            self._sampled(luma, window, IN_PLACE), sought, cv2.TM_CCOEFF_NORMED
        )
        _, best, _, (x, y) = cv2.minMaxLoc(fits)
        if best < 0.6:
            return None
        peak = np.array([_refined(fits[y], x), _refined(fits[:, x], y)])
        found: Array = whole + peak * step - reach
        return found

    def _middle(self, patch: Array, placed: Rect) -> tuple[Array, Array]:
        """A piece of what is on screen, short enough to be quick and to move, and its corner."""
        step, height, shown = self._stride, self.height, placed & self._whole
        across, down = (max(side - 8 * height, 0) / 2 for side in (shown.width, shown.height))
        piece = shown.grown(-across - 0.1 * height, -down - 0.2 * height)
        left, top = (piece.left - placed.left) // step, (piece.top - placed.top) // step
        middle = patch[top : top + piece.height // step, left : left + piece.width // step]
        return middle, np.array([placed.left + left * step, placed.top + top * step])

    def _sampled(self, luma: Array, rect: Rect, offset: Array) -> Array:
        if offset[0] or offset[1] or not self._whole.holds(rect):
            centre = (rect.left + rect.right - 1) / 2, (rect.top + rect.bottom - 1) / 2
            patch = cv2.getRectSubPix(luma, (rect.width, rect.height), tuple(centre + offset))
        else:
            patch = rect.cut(luma)
        if self._stride > 1:
            patch = np.ascontiguousarray(patch[:: self._stride, :: self._stride])
        return cv2.bitwise_not(patch) if self._dark else patch


def margin_shade(patch: Array) -> float:
    return float(np.median(np.concatenate([patch[0], patch[-1], patch[:, 0], patch[:, -1]])))


def _is_dark_ink(patch: Array, inside: Array) -> bool:
    """Ink is the extreme that differs more from the margins; an outline is never enclosed."""
    darkest, brightest = np.percentile(patch[inside], (3, 97))
    margin = margin_shade(patch)
    return bool(margin - darkest > 4 * (brightest - margin) or brightest - margin < FAINTEST)


def _refined(fits: Array, peak: int) -> float:
    """The top of the parabola through a peak and its neighbours."""
    if not 0 < peak < len(fits) - 1:
        return peak
    before, at, after = map(float, fits[peak - 1 : peak + 2])
    return peak + (before - after) / min(2 * (before - 2 * at + after), -1e-6)
