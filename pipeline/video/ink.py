"""What is learnt of a line from the frame in which it was read: its ink, and what lies behind."""

from typing import NamedTuple, Self

import cv2
import numpy as np

from streamocr.pipeline.video.lens import ROOM, Lens, margin_shade
from streamocr.stages.shapes.tensors import Array

PLAIN = 24  # the spread of a background that counts as one colour
SAMPLES = 128

_INK_LESS_HALO = np.repeat([1 / SAMPLES, -1 / SAMPLES], SAMPLES)


class Paper(NamedTuple):
    shade: float
    plain: bool
    flat: bool
    """Plain all over, as only a slide or a screen is."""

    @classmethod
    def of(cls, background: Array) -> Self:
        lowest, low, shade, high, highest = np.percentile(background, (2, 5, 50, 85, 98))
        return cls(shade, high - low < PLAIN, highest - lowest < PLAIN)


class Ink:
    """Ink is lost where it is darker than its floor, and new where it passes the ceiling."""

    def __init__(self, lens: Lens, patch: Array) -> None:
        self._lens = lens
        relief, inside = lens.relief(patch), lens.mask(0)
        self.contrast = float(np.percentile(relief[inside], 97))
        strong = inside & (relief >= 0.6 * self.contrast)
        self.shade = float(np.percentile(patch[strong], 75))
        self.reference: Array = patch.copy()
        self.paper = Paper.of(patch - relief)
        # On one colour every thin shape is ink, even in another shade; on footage it is not.
        if self.paper.plain:
            self.pixels = inside & (relief >= 0.4 * self.contrast)
        else:
            self.pixels = strong & (patch >= self.shade - 0.2 * self.contrast)
        self.total = np.count_nonzero(self.pixels)
        self._learn_bounds(relief)
        self._learn_halo(relief)
        self._learn_layout()

    def visibility(self, patch: Array, visible: Array | None) -> float:
        """How far it stands out from its surroundings, next to when it was read."""
        return self._standing_out(patch, visible) / self._stood_out

    def accept_background(self, patch: Array) -> None:
        self.reference = np.where(self.pixels, self.reference, patch)
        self.paper = Paper.of(self.reference - self._lens.relief(self.reference))
        self.ceiling = self._ceiling()

    def _learn_bounds(self, relief: Array) -> None:
        self._zone = self._lens.mask(ROOM)
        self.ends = self._zone & ~self._lens.mask(-0.1)
        self.ceiling = self._ceiling()
        # Lost ink falls to the background, which can be far brighter than an outline. In motion,
        # resampling mixes in the outline, so only a deeper fall counts.
        self.floor = self._floor(np.minimum(relief, self.shade - margin_shade(self.reference)))
        self.floor_in_motion = self._floor(relief)

    def _learn_halo(self, relief: Array) -> None:
        """The nearest pixels are the best: an outline keeps its shade as the ink does."""
        near, far = (
            cv2.dilate(self.pixels.view(np.uint8), np.ones((side, side), np.uint8)).view(bool)
            & (relief < 0.25 * self.contrast)
            for side in (3, 5)
        )
        halo = near if np.count_nonzero(near) > self.total / 4 else far
        self._samples = np.concatenate([_spaced(self.pixels), _spaced(halo)])
        self._stood_out = max(self._standing_out(self.reference, None), 1.0)

    def _learn_layout(self) -> None:
        lens = self._lens
        body = np.flatnonzero(self.pixels.any(axis=int(not lens.upright)))
        rows, clearance = np.arange(self.pixels.shape[lens.upright]), lens.unit // 6
        above, below = body.min(initial=len(rows)) - clearance, body.max(initial=0) + clearance
        self.clear_rows = rows[(rows < above) | (rows > below)]
        counts = lens.along(self.pixels)
        self.written = counts > 0.3 * counts.max()
        """The places along the line that hold a character."""
        self.is_long = np.count_nonzero(self.written) > 5 * len(lens.character)
        self.per_character = float(np.median(counts[self.written])) if self.total else 0.0

    def _floor(self, fall: Array) -> Array:
        """Given how far the ink would fall if it went."""
        floor = self.reference - np.maximum(0.55 * fall, 0.3 * self.contrast)
        return np.where(self.pixels, floor, 0).clip(0, 255).astype(np.uint8)

    def _ceiling(self) -> Array:
        risen = np.maximum(self.reference + 0.5 * self.contrast, self.shade - 0.3 * self.contrast)
        return np.where(self._zone, risen, 255).clip(0, 255).astype(np.uint8)

    def _standing_out(self, patch: Array, visible: Array | None) -> float:
        """The mean of the ink less the mean of what borders it."""
        values = patch.ravel()[self._samples]
        if visible is None:
            return float(values @ _INK_LESS_HALO)
        shown = visible.ravel()[self._samples].reshape(2, -1)
        ink, halo = (values.reshape(2, -1) * shown).sum(axis=1) / shown.sum(axis=1).clip(1)
        return float(ink - halo)


def _spaced(mask: Array) -> Array:
    """Flat indices of evenly spaced pixels of a mask."""
    indices = np.flatnonzero(mask) if mask.any() else np.zeros(1, int)
    return indices[np.arange(SAMPLES) * len(indices) // SAMPLES]
