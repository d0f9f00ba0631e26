"""The pixels of a line as it was read, and how any other frame compares with them."""

import math
from functools import cached_property

import cv2
import numpy as np

from streamocr.pipeline.sources.frames import TimedFrame
from streamocr.pipeline.video.thresholds import EDIT, FAINT, LOW_CONTRAST, SIMILAR, STROKE
from streamocr.stages.ocr.geometry import Quad, Rect, length, thickness
from streamocr.stages.shapes.tensors import Array

ROWS = 32  # a thicker line is reduced to so many
END, RIM = 0.5, 0.15  # heights of margin: at each end, to see text grow, and above and below
LONGEST_SOUGHT = 8  # heights of a line that are enough to find it
NOISE = 20  # levels


class Patch:
    """A line's box, straightened, in the colour channel in which it stands out most."""

    def __init__(self, frame: TimedFrame, quad: Quad) -> None:
        self.rows = max(round(min(thickness(quad), ROWS)), 4)
        self.columns = max(round(length(quad) * self.rows / max(thickness(quad), 1)), 4)
        self._end, self._rim = round(END * self.rows), max(round(RIM * self.rows), 1)
        self.box = np.s_[self._rim : -self._rim, self._end : -self._end]
        self.plane = 0
        if _spread(self.cut(frame, quad)[self.box]) < LOW_CONTRAST:
            self.plane = max(range(3), key=lambda n: _spread(self.cut(frame, quad, n)[self.box]))
        self.pixels, self.shown = self.cut(frame, quad), self.on_screen(frame, quad)
        self.contrast = _spread(self.pixels[self.box])
        self._quad, self._around = quad, Rect.around(quad).grown(END * thickness(quad), 1)
        self._untouched = frame.plane(self.plane, self._around).copy()

    @cached_property
    def strokes(self) -> Array:
        """Its strong sideways edges, which every script is full of, and zero elsewhere."""
        edges = self.edges(self.pixels)
        size = np.abs(edges)
        strong: Array = edges * (size > 0.3 * self.nearby_peak(size.max(axis=0)))
        return strong

    @cached_property
    def contrasts(self) -> Array:
        """For each column."""
        return self.nearby_peak(np.ptp(self.pixels[self.box[0]], axis=0).astype(np.float32))

    def is_untouched(self, frame: TimedFrame, quad: Quad) -> bool:
        """The cheapest test, and on a screen the usual outcome."""
        if quad is not self._quad or not self._untouched.size:
            return False
        difference = cv2.norm(frame.plane(self.plane, self._around), self._untouched, cv2.NORM_INF)
        return difference < STROKE[0] * self.contrast

    def view(self, frame: TimedFrame, quad: Quad) -> "View":
        return View(self, self.cut(frame, quad), self.shown & self.on_screen(frame, quad))

    def search(self, frame: TimedFrame, quad: Quad, along: float, across: float) -> Quad | None:
        """Where it fits best within so many heights of `quad`, to a fraction of a pixel."""
        shown = np.flatnonzero(self.shown[self.rows // 2] & self.on_screen(frame, quad).any(axis=0))
        if len(shown) < self.rows:
            return None
        spare = max(len(shown) - LONGEST_SOUGHT * self.rows, 0) // 2
        piece = Rect(int(shown[spare]), self._rim, int(shown[-1 - spare]), self._rim + self.rows)
        for step, reach in ((2, (along * self.rows, across * self.rows)), (1, (2, 2))):
            x, y = (step * math.ceil(side / step) for side in reach)
            window, sought = self.cut(frame, quad, None, piece.grown(x, y)), piece.cut(self.pixels)
            window, sought = (self._detail(it, coarse=step > 1) for it in (window, sought))
            fits = cv2.matchTemplate(window, sought, cv2.TM_CCOEFF_NORMED)
            _, best, _, (column, row) = cv2.minMaxLoc(fits)
            if best < SIMILAR:
                return None
            shift = _peak(fits[row], column) * step - x, _peak(fits[:, column], row) * step - y
            quad = quad + self._axes(quad) @ np.array(shift, np.float32)
        return quad

    def cut(
        self, frame: TimedFrame, quad: Quad, plane: int | None = None, part: Rect | None = None
    ) -> Array:
        """`part` is in pixels of the patch, and may reach beyond it."""
        pixels = frame.plane(self.plane if plane is None else plane)
        part = part or Rect(0, 0, self.columns + 2 * self._end, self.rows + 2 * self._rim)
        scales = pixels.shape[1] / frame.rect.right, pixels.shape[0] / frame.rect.bottom
        matrix = self._to_frame(quad, part, *scales)
        flags, size = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, (part.width, part.height)
        return cv2.warpAffine(pixels, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)

    def on_screen(self, frame: TimedFrame, quad: Quad) -> Array:
        shape = self.rows + 2 * self._rim, self.columns + 2 * self._end
        if frame.rect.holds(Rect.around(quad)):
            return np.ones(shape, bool)
        rows, columns = np.ogrid[: shape[0], : shape[1]]
        x, y = (a * columns + b * rows + c for a, b, c in self._to_frame(quad, Rect(0, 0, 0, 0)))
        inside: Array = (x > -0.5) & (x < frame.rect.right) & (y > -0.5) & (y < frame.rect.bottom)
        return inside

    def edges(self, pixels: Array) -> Array:
        return cv2.Sobel(pixels, cv2.CV_32F, 1, 0, ksize=1)[self.box]

    def nearby_peak(self, values: Array) -> Array:
        """Contrast varies along a line, but a blank has that of the whole."""
        local = cv2.dilate(values[None], np.ones((1, self.rows), np.uint8))[0]
        peaks: Array = np.maximum(local, 0.6 * self.contrast)
        return peaks

    def columns_of(self, start: float, end: float) -> slice:
        """From places along the box, 0 to 1, to columns with half a character either side."""
        first, last = (self._end + place * self.columns for place in sorted((start, end)))
        return slice(max(round(first - self.rows / 4), 0), max(round(last + self.rows / 4), 0))

    def place_of(self, column: int) -> float:
        return float(column - self._end) / self.columns

    def _detail(self, pixels: Array, *, coarse: bool) -> Array:
        """Without the background. Reduced as it is, outlined text would blur to a flat grey."""
        background = cv2.blur(pixels, (self.rows // 4 * 2 + 1,) * 2)
        detail = cv2.subtract(pixels, background, dtype=cv2.CV_32F)
        return cv2.pyrDown(np.abs(detail)) if coarse else detail

    def _axes(self, quad: Quad) -> Array:
        return np.array([(quad[1] - quad[0]) / self.columns, (quad[3] - quad[0]) / self.rows]).T

    def _to_frame(self, quad: Quad, part: Rect, across: float = 1, down: float = 1) -> Array:
        """OpenCV counts from the middle of a pixel."""
        column, row = part.left - self._end + 0.5, part.top - self._rim + 0.5
        matrix = []
        for (origin, right, _, below), scale in zip(quad.T.tolist(), (across, down), strict=True):
            a, b = (right - origin) / self.columns * scale, (below - origin) / self.rows * scale
            matrix.append((a, b, origin * scale + a * column + b * row - 0.5))
        return np.array(matrix)


class View:
    """What one frame shows where the patch should be."""

    def __init__(self, patch: Patch, pixels: Array, shown: Array) -> None:
        self._patch, self.pixels, self._shown = patch, pixels, shown
        self._is_shown = bool(np.count_nonzero(shown) > min(0.4 * shown.size, 4 * patch.rows**2))

    @property
    def present(self) -> bool:
        return self.correlation >= SIMILAR and self.strength >= FAINT

    @cached_property
    def holds(self) -> bool:
        return self._is_shown and not self.changed.any()

    @property
    def correlation(self) -> float:
        """How much the edges at its strokes are those of its strokes, whatever their strength."""
        return self._agreement[0]

    @property
    def strength(self) -> float:
        """Its contrast, next to when it was read."""
        return self._agreement[1]

    @cached_property
    def changed(self) -> Array:
        """The columns near which a character has lost or gained strokes."""
        patch = self._patch
        counts = self._differing[patch.box[0]].sum(axis=0)
        near = np.convolve(counts, np.ones(max(patch.rows // 2, 1)), "same")
        columns: Array = (near >= max(EDIT * patch.rows**2, 2)) & (counts > 0)
        return columns

    def changed_near(self, columns: slice) -> bool:
        return bool(self.changed[self._around(columns)].any())

    def stands_out(self, columns: slice, characters: int) -> bool:
        """Whether a character here has changed far more than the others of the line have."""
        patch = self._patch
        sizes = self._sizes[patch.box[0]].mean(axis=0)
        usual = np.percentile(sizes[patch.box[1]], 50 if characters > 3 else 0)
        width = max(columns.stop - columns.start, 1)
        means = np.convolve(sizes, np.ones(width) / width, "same")
        middle = (columns.start + columns.stop) // 2
        return bool(means[self._around(slice(middle, middle))].max(initial=0) > 2.5 * usual + 2)

    @property
    def is_edited(self) -> bool:
        """Whether a few characters differ, and nothing round them does."""
        inside = self.changed[self._patch.box[1]]
        return bool(0 < inside.mean() < 0.3 and not self._differing[[0, -1]].any())

    @property
    def ends_changed(self) -> bool:
        margin = self._patch.rows
        return bool(self.changed[:margin].any() or self.changed[-margin:].any())

    @cached_property
    def covered(self) -> Array:
        """The columns under something like a pointer: it sticks out, as no character does."""
        patch, rims = self._patch, self._patch.pixels[[0, -1]]
        out: Array = self._differing[0] | self._differing[-1]
        if np.count_nonzero(out) > 1.5 * patch.rows or _spread(rims, 15) > NOISE:
            return np.zeros_like(out)
        return cv2.dilate(out[None].view(np.uint8), np.ones((1, patch.rows))).ravel().view(bool)

    def _around(self, columns: slice) -> slice:
        """The recogniser can place a character half its width away from where it is."""
        slack = self._patch.rows // 4
        return slice(max(columns.start - slack, 0), columns.stop + slack)

    @cached_property
    def _sizes(self) -> Array:
        difference = cv2.subtract(self.pixels, self._patch.pixels, dtype=cv2.CV_32F)
        light = cv2.blur(difference, (self._patch.rows,) * 2)
        return cv2.absdiff(difference, light)

    @cached_property
    def _differing(self) -> Array:
        patch, sizes = self._patch, self._sizes
        # The calmer the rest of the line is, the less it takes.
        least, most = (share * patch.contrasts for share in STROKE)
        tolerance = np.clip(8 * cv2.mean(sizes)[0] + NOISE / 2, least, most).clip(NOISE / 2)
        differing: Array = (sizes > tolerance) & self._shown
        return differing

    @cached_property
    def _agreement(self) -> tuple[float, float]:
        patch = self._patch
        strokes = patch.strokes * self._shown[patch.box]
        edges = patch.edges(self.pixels) * (strokes != 0)
        starts = range(0, max(patch.columns - patch.rows // 2, 1), patch.rows)
        both, then, now = (
            np.add.reduceat(np.einsum("ij,ij->j", a, b), starts)
            for a, b in ((edges, strokes), (strokes, strokes), (edges, edges))
        )
        weights = np.sqrt(then)
        if not self._is_shown or not weights.any():
            return 0.0, 0.0
        local = both / (np.sqrt(then * now) + 1)
        sign = np.where(local < -SIMILAR, -1, 1)  # a character may turn from white to black
        return float(sign * local @ weights / weights.sum()), float(sign @ both / then.sum())


def _spread(pixels: Array, tail: float = 2) -> float:
    counts = np.cumsum(np.bincount(pixels.ravel(), minlength=1))
    low, high = np.searchsorted(counts, counts[-1] * np.array([tail, 100 - tail]) / 100)
    return float(high - low)


def _peak(fits: Array, at: int) -> float:
    """The top of the parabola through a peak and its neighbours."""
    if not 0 < at < len(fits) - 1:
        return at
    before, top, after = map(float, fits[at - 1 : at + 2])
    return at + (before - after) / min(2 * (before - 2 * top + after), -1e-6)
