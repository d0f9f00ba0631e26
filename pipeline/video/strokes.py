"""A line's own strokes, and whether a frame still shows them.

Ink keeps its shade whatever moves behind it. So a line has changed only where ink pixels have
lost that shade, or where new thin shapes have taken it.
"""

from typing import NamedTuple

import cv2
import numpy as np

from stages.ocr.geometry import Quad, Rect, length, letter_size
from stages.shapes.tensors import Array

WORKING_HEIGHT = 32  # thicker lines are sampled sparsely
CHANGE = 0.05  # of one character's ink: less than what tells 3 from 8, or C from G
LEAST_CHANGE = 3  # pixels
FAINTEST = 12  # levels of luma; below this, strokes cannot be told from noise
INVISIBLE = 0.15
PLAIN = 24  # the spread of a background that counts as one colour
SAMPLES = 128

_INK_LESS_HALO = np.repeat([1 / SAMPLES, -1 / SAMPLES], SAMPLES)


class Match(NamedTuple):
    lost: bool = False
    gained: bool = False
    kept: float = 1.0
    """The share of the ink that is still there."""
    visibility: float = 1.0
    """How far the ink stands out from its surroundings, next to when it was read."""
    disturbed: Array | None = None
    covered: bool = False
    """Something like a pointer lies on it, and the ink beneath was not judged."""

    @property
    def holds(self) -> bool:
        return not (self.lost or self.gained)


GONE = Match(lost=True, kept=0.0, visibility=0.0)


class Strokes:
    def __init__(self, luma: Array, quad: Quad) -> None:
        self.height = letter_size(quad)
        self._whole = Rect.of(luma)
        self._stride = max(int(self.height // WORKING_HEIGHT), 1)
        self._unit = max(round(self.height / self._stride), 4)
        box = Rect.around(quad)
        self._upright = box.height > 1.5 * box.width
        # Room at the ends to see a character being added.
        margins = (0.6 * self.height, 0.2 * self.height)
        self._rect = box.grown(*margins[:: -1 if self._upright else 1]) & self._whole
        self._kernel = np.ones((self._unit // 3 | 1,) * 2, np.uint8)
        self._dark = False
        patch = self._patch(luma, np.zeros(2))
        inside = self._mask(quad, patch, 0)
        self._zone = self._mask(quad, patch, margins[0])
        self._ends = self._zone & ~self._mask(quad, patch, -0.1 * self.height)
        if self._is_dark_ink(patch, inside):
            self._dark, patch = True, cv2.bitwise_not(patch)
        self._learn(patch, inside)

    def _learn(self, patch: Array, inside: Array) -> None:
        relief = self._relief(patch)
        self.contrast = float(np.percentile(relief[inside], 97))
        strong = inside & (relief >= 0.6 * self.contrast)
        self._shade = float(np.percentile(patch[strong], 75))
        self._learn_background(patch - relief)
        # On one colour every thin shape is ink, even in another shade; on footage it is not.
        if self._plain:
            self._ink = inside & (relief >= 0.4 * self.contrast)
        else:
            self._ink = strong & (patch >= self._shade - 0.2 * self.contrast)
        self._total = np.count_nonzero(self._ink)
        self._reference: Array = patch.copy()
        self._quiet = 256 if self.faint else 0.2 * self.contrast
        # Lost ink falls to the background, which can be far brighter than an outline. In motion,
        # resampling mixes in the outline, so only a deeper fall counts.
        to_background = np.minimum(relief, self._shade - _margin_shade(patch))
        self._floor = self._floor_under(patch, to_background)
        self._floor_in_motion = self._floor_under(patch, relief)
        self._last_judged = self._reference, Match()
        self._ceiling = self._ceiling_over(patch)
        # The nearest pixels are the best: an outline keeps its shade as the ink does.
        near, far = (
            cv2.dilate(self._ink.view(np.uint8), np.ones((side, side), np.uint8)).view(bool)
            & (relief < 0.25 * self.contrast)
            for side in (3, 5)
        )
        halo = near if np.count_nonzero(near) > self._total / 4 else far
        self._samples = np.concatenate([_spaced(self._ink), _spaced(halo)])
        self._stood_out = max(self._standing_out(patch), 1.0)
        body = np.flatnonzero(self._ink.any(axis=int(not self._upright)))
        rows, clearance = np.arange(patch.shape[self._upright]), self._unit // 6
        above, below = body.min(initial=len(rows)) - clearance, body.max(initial=0) + clearance
        self._outside = rows[(rows < above) | (rows > below)]
        self._window = np.ones(round(0.6 * self._unit))
        inked = self._along(self._ink)
        self._inked = inked > 0.3 * inked.max()
        self._long = np.count_nonzero(self._inked) > 5 * len(self._window)
        self._character = float(np.median(inked[self._inked])) if self._total else 0.0

    def _learn_background(self, background: Array) -> None:
        lowest, low, self._paper, high, highest = np.percentile(background, (2, 5, 50, 85, 98))
        self._plain = high - low < PLAIN
        self._flat = highest - lowest < PLAIN  # as only a slide or a screen is

    @property
    def faint(self) -> bool:
        return self.contrast < FAINTEST

    def compare(self, luma: Array, offset: Array, slack: float = 0) -> Match:
        """`slack` forgives the blur of motion, as a share of a character's ink."""
        patch = self._patch(luma, offset)
        shifted = bool(offset[0] or offset[1])
        if shifted:
            return self._judge(patch, self._visible(offset), slack, shifted)
        judged, match = self._last_judged
        fading = match.visibility < 0.85  # then even a slight difference moves the times
        if cv2.norm(patch, judged, cv2.NORM_INF) >= self._quiet / (4 if fading else 1):
            match = self._judge(patch, None, slack, shifted)
            self._last_judged = patch.copy(), match
        return match

    def search(self, luma: Array, offset: Array) -> Array | None:
        """The offset nearby at which the line fits best, to a fraction of a pixel."""
        step, whole = self._stride, np.round(offset).astype(int)
        placed = self._rect.moved(*whole)
        reach = round(2 * self.height / step) * step
        # The middle of what is on screen, short enough to be quick and to have room to move.
        shown = placed & self._whole
        spare = (
            max(shown.width - 8 * self.height, 0) / 2,
            max(shown.height - 8 * self.height, 0) / 2,
        )
        piece = shown.grown(-spare[0] - 0.1 * self.height, -spare[1] - 0.2 * self.height)
        left, top = (piece.left - placed.left) // step, (piece.top - placed.top) // step
        sought = self._reference[
            top : top + piece.height // step, left : left + piece.width // step
        ]
        if min(sought.shape) < 4:
            return None
        origin = np.array([placed.left + left * step, placed.top + top * step])
        window = Rect(*origin, *(origin + np.array(sought.shape[::-1]) * step)).grown(reach, reach)
        fits = cv2.matchTemplate(
            self._sampled(luma, window, np.zeros(2)), sought, cv2.TM_CCOEFF_NORMED
        )
        _, best, _, (x, y) = cv2.minMaxLoc(fits)
        if best < 0.6:
            return None
        peak = np.array([_refined(fits[y], x), _refined(fits[:, x], y)])
        found: Array = whole + peak * step - reach
        return found

    def leaves_edges(self, luma: Array, offset: Array) -> bool:
        """Whether anything that could be text now stands where the line was."""
        patch = self._patch(luma, offset)
        edges = cv2.absdiff(patch[:, 2:], patch[:, :-2]) > min(0.4 * self.contrast, 48)
        return bool(np.count_nonzero(edges) > self._unit)

    def still_fits(self, luma: Array, offset: Array) -> bool:
        """Whether no new ink has reached the ends of the box, or gone beyond them."""
        grown = (self._patch(luma, offset) > self._ceiling) & self._ends
        return bool(np.count_nonzero(grown) < LEAST_CHANGE)

    def accept_background(self, luma: Array, offset: Array) -> None:
        """What looked like new ink proved not to be."""
        self._reference = np.where(self._ink, self._reference, self._patch(luma, offset))
        self._learn_background(self._reference - self._relief(self._reference))
        self._ceiling = self._ceiling_over(self._reference)
        self._last_judged = self._reference, Match()

    def _judge(self, patch: Array, visible: Array | None, slack: float, shifted: bool) -> Match:
        floor = self._floor_in_motion if shifted else self._floor
        lost, gained, total = patch < floor, patch > self._ceiling, self._total
        if visible is not None:
            lost, gained = lost & visible, gained & visible
            total = np.count_nonzero(self._ink & visible)
        if total <= self._total / 3:
            return GONE
        losses, gains = np.count_nonzero(lost), np.count_nonzero(gained)
        kept = 1 - losses / total
        visibility = self._standing_out(patch, visible) / self._stood_out
        if visibility < INVISIBLE:
            return GONE._replace(visibility=visibility)
        outshone = gains > total / 2 and visibility > 1.3  # it was read while fading in
        if kept < 0.7 or outshone:
            return Match(True, False, kept, visibility, lost | gained if outshone else lost)
        least = max((CHANGE + slack) * self._character, LEAST_CHANGE)
        if max(losses, gains) < least:
            return Match(kept=kept, visibility=visibility)
        covered = None if shifted else self._foreign(patch)
        if covered is not None:
            lost, gained = lost & ~covered, gained & ~covered
        # Resampling wears every character alike, whereas an edit is local. A short line that
        # has merely jumped gets no such benefit of the doubt: it is more likely the next cue.
        most_wear = (3 * slack + 0.1 * self._long) * self._character if shifted else 0
        if self._is_local(lost, least, most_wear):
            return Match(True, False, kept, visibility, lost, covered is not None)
        gained = self._stroke_like(gained, patch) if gains >= least else gained
        changed = self._is_local(gained, least, most_wear)
        return Match(False, changed, kept, visibility, gained, covered is not None)

    def _floor_under(self, patch: Array, fall: Array) -> Array:
        """Ink that is darker than this is lost, given how far it would fall if it went."""
        floor = patch - np.maximum(0.55 * fall, 0.3 * self.contrast)
        return np.where(self._ink, floor, 0).clip(0, 255).astype(np.uint8)

    def _ceiling_over(self, patch: Array) -> Array:
        """New ink must be brighter than this."""
        risen = np.maximum(patch + 0.5 * self.contrast, self._shade - 0.3 * self.contrast)
        return np.where(self._zone, risen, 255).clip(0, 255).astype(np.uint8)

    def _stroke_like(self, gained: Array, patch: Array) -> Array:
        thin: Array = gained & (self._relief(patch) > 0.5 * self.contrast)
        if self._plain:
            return thin
        # Where the margins have the ink's shade too, the background is showing through.
        margins = patch[:, [0, -1]].T if self._upright else patch[[0, -1]]
        return thin & ~self._spread(margins.max(axis=0) > self._shade - 0.3 * self.contrast)

    def _foreign(self, patch: Array) -> Array | None:
        """Where a small object lies on a plain line: it sticks out, as no character would."""
        if not self._flat or not self._outside.size:
            return None
        across = int(self._upright)
        now, then = (np.take(each, self._outside, across) for each in (patch, self._reference))
        altered = cv2.absdiff(now, then).max(axis=across) > PLAIN
        intruded = now.max(axis=across) > self._paper + 0.4 * self.contrast
        small = np.count_nonzero(altered) < 1.5 * self._unit
        return self._spread(altered) if small and (altered & intruded).any() else None

    def _spread(self, places: Array) -> Array:
        """From places along the line to a mask of them and of half a character either side."""
        near = cv2.dilate(places.view(np.uint8)[None], np.ones((1, self._unit | 1), np.uint8))
        return (near.T if self._upright else near).view(bool)

    def _is_local(self, pixels: Array, least: float, most_wear: float) -> bool:
        """Whether `least` of the pixels fall on one character."""
        if np.count_nonzero(pixels) < least:
            return False
        counts = self._along(pixels)
        wear = min(2 * np.median(counts[self._inked]), most_wear) if most_wear else 0
        return bool(counts.max() >= least + wear)

    def _along(self, pixels: Array) -> Array:
        """Counts in a window, one character wide, that slides along the line."""
        return np.convolve(pixels.sum(axis=1 if self._upright else 0), self._window, "same")

    def _standing_out(self, patch: Array, visible: Array | None = None) -> float:
        """The mean of the ink less the mean of what borders it."""
        values = patch.ravel()[self._samples]
        if visible is None:
            return float(values @ _INK_LESS_HALO)
        shown = visible.ravel()[self._samples].reshape(2, -1)
        ink, halo = (values.reshape(2, -1) * shown).sum(axis=1) / shown.sum(axis=1).clip(1)
        return float(ink - halo)

    def _relief(self, patch: Array) -> Array:
        """How far each pixel rises above its surroundings, for thin shapes only."""
        return cv2.morphologyEx(patch, cv2.MORPH_TOPHAT, self._kernel)

    def _is_dark_ink(self, patch: Array, inside: Array) -> bool:
        """Ink is the extreme that differs more from the margins; an outline is never enclosed."""
        darkest, brightest = np.percentile(patch[inside], (3, 97))
        margin = _margin_shade(patch)
        return bool(margin - darkest > 4 * (brightest - margin) or brightest - margin < FAINTEST)

    def _mask(self, quad: Quad, patch: Array, overhang: float) -> Array:
        """The quad, longer by `overhang` at each end, less the rims that other lines reach into."""
        along = (quad[1] - quad[0]) / max(length(quad), 1) * overhang
        down = (quad[3] - quad[0]) * 0.08
        corners = quad + np.array([down - along, down + along, along - down, -along - down])
        points = np.round((corners - self._rect[:2]) / self._stride).astype(np.int32)
        mask = np.zeros(patch.shape, np.uint8)
        cv2.fillConvexPoly(mask, points.clip(0, np.array(patch.shape[::-1]) - 1), (1,))
        return mask.view(bool)

    def _patch(self, luma: Array, offset: Array) -> Array:
        return self._sampled(luma, self._rect, offset)

    def _sampled(self, luma: Array, rect: Rect, offset: Array) -> Array:
        """With the ink bright, whichever way round the picture has it."""
        if offset[0] or offset[1] or not self._whole.holds(rect):
            centre = (rect.left + rect.right - 1) / 2, (rect.top + rect.bottom - 1) / 2
            patch = cv2.getRectSubPix(luma, (rect.width, rect.height), tuple(centre + offset))
        else:
            patch = rect.cut(luma)
        if self._stride > 1:
            patch = np.ascontiguousarray(patch[:: self._stride, :: self._stride])
        return cv2.bitwise_not(patch) if self._dark else patch

    def _visible(self, offset: Array) -> Array | None:
        """Which pixels of the patch are on screen, or None if all are."""
        placed = self._rect.moved(*offset)
        if self._whole.holds(placed):
            return None
        shown = placed & self._whole
        mask = np.zeros((placed.height, placed.width), bool)
        shown.moved(-placed.left, -placed.top).cut(mask)[...] = True
        return mask[:: self._stride, :: self._stride]


def _margin_shade(patch: Array) -> float:
    return float(np.median(np.concatenate([patch[0], patch[-1], patch[:, 0], patch[:, -1]])))


def _spaced(mask: Array) -> Array:
    """Flat indices of evenly spaced pixels of a mask."""
    indices = np.flatnonzero(mask) if mask.any() else np.zeros(1, int)
    return indices[np.arange(SAMPLES) * len(indices) // SAMPLES]


def _refined(fits: Array, peak: int) -> float:
    """The top of the parabola through a peak and its neighbours."""
    if not 0 < peak < len(fits) - 1:
        return peak
    before, at, after = map(float, fits[peak - 1 : peak + 2])
    return peak + (before - after) / min(2 * (before - 2 * at + after), -1e-6)
