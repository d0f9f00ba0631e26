"""Whether a frame still shows a line's own strokes.

Ink keeps its shade whatever moves behind it. So a line has changed only where ink pixels have
lost that shade, or where new thin shapes have taken it.
"""

from typing import NamedTuple

import cv2
import numpy as np

from streamocr.pipeline.video.ink import PLAIN, Ink
from streamocr.pipeline.video.lens import FAINTEST, IN_PLACE, Lens
from streamocr.stages.ocr.geometry import Quad
from streamocr.stages.shapes.tensors import Array

CHANGE = 0.05  # of one character's ink: less than what tells 3 from 8, or C from G
LEAST_CHANGE = 3  # pixels
INVISIBLE = 0.15


class Match(NamedTuple):
    lost: bool = False
    gained: bool = False
    kept: float = 1.0
    """The share of the ink that is still there."""
    visibility: float = 1.0
    disturbed: Array | None = None
    covered: bool = False
    """Something like a pointer lies on it, and the ink beneath was not judged."""

    @property
    def holds(self) -> bool:
        return not (self.lost or self.gained)


GONE = Match(lost=True, kept=0.0, visibility=0.0)


class Strokes:
    def __init__(self, luma: Array, quad: Quad) -> None:
        self._lens = Lens(luma, quad)
        self._ink = Ink(self._lens, self._lens.patch(luma, IN_PLACE))
        self.height, self.contrast = self._lens.height, self._ink.contrast
        self.faint = self.contrast < FAINTEST
        self._quiet = 256 if self.faint else 0.2 * self.contrast
        self._last_judged = self._ink.reference, Match()

    def compare(self, luma: Array, offset: Array, slack: float = 0) -> Match:
        """`slack` forgives the blur of motion, as a share of a character's ink."""
        patch = self._lens.patch(luma, offset)
        if offset[0] or offset[1]:
            return self._judge(patch, self._lens.visible(offset), slack, shifted=True)
        judged, match = self._last_judged
        fading = match.visibility < 0.85  # then even a slight difference moves the times
        if cv2.norm(patch, judged, cv2.NORM_INF) >= self._quiet / (4 if fading else 1):
            match = self._judge(patch, None, slack, shifted=False)
            self._last_judged = patch.copy(), match
        return match

    def search(self, luma: Array, offset: Array) -> Array | None:
        """The offset nearby at which the line fits best."""
        return self._lens.search(luma, offset, self._ink.reference)

    def leaves_edges(self, luma: Array, offset: Array) -> bool:
        """Whether anything that could be text now stands where the line was."""
        patch = self._lens.patch(luma, offset)
        edges = cv2.absdiff(patch[:, 2:], patch[:, :-2]) > min(0.4 * self.contrast, 48)
        return bool(np.count_nonzero(edges) > self._lens.unit)

    def still_fits(self, luma: Array, offset: Array) -> bool:
        """Whether no new ink has reached the ends of the box, or gone beyond them."""
        grown = (self._lens.patch(luma, offset) > self._ink.ceiling) & self._ink.ends
        return bool(np.count_nonzero(grown) < LEAST_CHANGE)

    def accept_background(self, luma: Array, offset: Array) -> None:
        """What looked like new ink proved not to be."""
        self._ink.accept_background(self._lens.patch(luma, offset))
        self._last_judged = self._ink.reference, Match()

    def _judge(self, patch: Array, visible: Array | None, slack: float, *, shifted: bool) -> Match:
        """The line as a whole."""
        ink = self._ink
        floor = ink.floor_in_motion if shifted else ink.floor
        lost, gained, total = patch < floor, patch > ink.ceiling, ink.total
        if visible is not None:
            lost, gained = lost & visible, gained & visible
            total = np.count_nonzero(ink.pixels & visible)
        if total <= ink.total / 3:
            return GONE
        kept, visibility = 1 - np.count_nonzero(lost) / total, ink.visibility(patch, visible)
        if visibility < INVISIBLE:
            return GONE._replace(visibility=visibility)
        outshone = np.count_nonzero(gained) > total / 2 and visibility > 1.3  # read while fading in
        if kept < 0.7 or outshone:
            return Match(True, False, kept, visibility, lost | gained if outshone else lost)
        edit = self._edit(patch, lost, gained, slack, shifted=shifted)
        return edit._replace(kept=kept, visibility=visibility)

    def _edit(
        self, patch: Array, lost: Array, gained: Array, slack: float, *, shifted: bool
    ) -> Match:
        """Whether a character has changed in a line that is mostly there."""
        ink, gains = self._ink, np.count_nonzero(gained)
        least = max((CHANGE + slack) * ink.per_character, LEAST_CHANGE)
        if max(np.count_nonzero(lost), gains) < least:
            return Match()
        covered = None if shifted else self._foreign(patch)
        if covered is not None:
            lost, gained = lost & ~covered, gained & ~covered
        # Resampling wears every character alike, whereas an edit is local. A short line that
        # has merely jumped gets no such benefit of the doubt: it is more likely the next cue.
        most_wear = (3 * slack + 0.1 * ink.is_long) * ink.per_character if shifted else 0
        if self._is_local(lost, least, most_wear):
            return Match(lost=True, disturbed=lost, covered=covered is not None)
        gained = self._stroke_like(gained, patch) if gains >= least else gained
        changed = self._is_local(gained, least, most_wear)
        return Match(gained=changed, disturbed=gained, covered=covered is not None)

    def _is_local(self, pixels: Array, least: float, most_wear: float) -> bool:
        """Whether `least` of the pixels fall on one character."""
        if np.count_nonzero(pixels) < least:
            return False
        counts = self._lens.along(pixels)
        wear = min(2 * np.median(counts[self._ink.written]), most_wear) if most_wear else 0
        return bool(counts.max() >= least + wear)

    def _stroke_like(self, gained: Array, patch: Array) -> Array:
        lens, ink = self._lens, self._ink
        thin: Array = gained & (lens.relief(patch) > 0.5 * ink.contrast)
        if ink.paper.plain:
            return thin
        # Where the margins have the ink's shade too, the background is showing through.
        margins = patch[:, [0, -1]].T if lens.upright else patch[[0, -1]]
        return thin & ~lens.spread(margins.max(axis=0) > ink.shade - 0.3 * ink.contrast)

    def _foreign(self, patch: Array) -> Array | None:
        """Where a small object lies on a plain line: it sticks out, as no character would."""
        lens, ink = self._lens, self._ink
        if not ink.paper.flat or not ink.clear_rows.size:
            return None
        across = int(lens.upright)
        now, then = (np.take(each, ink.clear_rows, across) for each in (patch, ink.reference))
        altered = cv2.absdiff(now, then).max(axis=across) > PLAIN
        intruded = now.max(axis=across) > ink.paper.shade + 0.4 * ink.contrast
        small = np.count_nonzero(altered) < 1.5 * lens.unit
        return lens.spread(altered) if small and (altered & intruded).any() else None
