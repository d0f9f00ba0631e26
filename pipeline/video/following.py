"""Where each tracked line is in the latest frame, as far as its pixels tell."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from streamocr.pipeline.sources.frames import TimedFrame
from streamocr.pipeline.video.patch import Patch, View
from streamocr.pipeline.video.rows import along_and_across, shares
from streamocr.pipeline.video.thresholds import (
    ALIKE,
    FEW,
    JUMPED,
    MOSTLY,
    REACH,
    REST,
    SETTLED,
    SIMILAR,
    STILL,
    ZOOMS,
)
from streamocr.pipeline.video.track import Track
from streamocr.stages.ocr.geometry import Quad, Rect
from streamocr.stages.shapes.tensors import Array

SHARED_SHIFTS = 3  # the latest are tried on each line, as a page scrolls as one


@dataclass(eq=False)
class Sighting:
    """One track at one tick."""

    track: Track
    patch: Patch
    quad: Quad
    time: float
    view: View | None = None
    """None if nothing near it has changed."""
    glided: bool = False
    """It was not known to move, but was half way here at half time."""

    @property
    def rect(self) -> Rect:
        return self.track.rect if self.quad is self.track.quad else Rect.around(self.quad)

    @property
    def holds(self) -> bool:
        return not self.view or self.view.holds

    @property
    def rests(self) -> bool:
        """It needs no reading yet. A watermark or a passing sign differs in every frame."""
        track = self.track
        fresh = self.time - track.read_at < REST
        if self.holds:
            return fresh or not track.needs_second_reading
        if track.expected or not (track.is_noisy or (self.moved and track.moving)):
            return False
        settled = sum(it.lead for it in track.letters) > SETTLED * len(track.letters)
        return settled and fresh and self.correlation > ALIKE - 0.1 and not track.crawls

    @property
    def is_doubted(self) -> bool:
        """It was not read cleanly, and a new box may read better."""
        track = self.track
        return self.moved and not track.crawls and track.is_legible and not track.is_clean

    @property
    def may_have_grown(self) -> bool:
        return bool(self.view and self.view.ends_changed)

    @property
    def located(self) -> bool:
        return not self.view or self.view.holds or self.view.present

    @property
    def shift(self) -> Array:
        shift: Array = (self.quad - self.track.quad).sum(axis=0) / 4
        return shift

    @property
    def moved(self) -> bool:
        same = self.quad is self.track.quad
        return not same and math.hypot(*self.shift) > STILL * self.track.height

    @property
    def moves_back(self) -> bool:
        """Towards the start of its row, as a ticker in Latin script does."""
        return along_and_across(self.quad, self.shift)[0] < 0

    @property
    def is_shifted_along(self) -> bool:
        """As a centred line is when it gets longer."""
        along, across = along_and_across(self.quad, self.shift)
        return abs(along) > 3 * abs(across)

    @property
    def correlation(self) -> float:
        return self.view.correlation if self.view else 1.0

    def consider(self, frame: TimedFrame, quad: Quad | None) -> bool:
        """Takes the place if it fits better. True if the line is there unchanged."""
        if quad is not None:
            view = self.patch.view(frame, quad)
            least = max(self.correlation + 0.02, SIMILAR if self.track.moving else JUMPED)
            if view.holds or (view.present and view.correlation > least):
                self.quad, self.view = quad, view
        return self.holds


def followed(
    patches: Iterable[tuple[Track, Patch]], frames: Sequence[TimedFrame]
) -> list[Sighting]:
    """Tries where it was, where it was heading and where others went, and then searches."""
    sightings, shifts, frame = [], list[Array](), frames[-1]
    for track, patch in patches:
        sightings.append(sighting := Sighting(track, patch, track.quad, frame.time))
        if patch.is_untouched(frame, track.quad):
            continue
        sighting.view = patch.view(frame, track.quad)
        if sighting.holds and not track.moving:
            continue
        if any(sighting.consider(frame, track.quad + it) for it in shifts[-SHARED_SHIFTS:]):
            continue
        if track.moving or (sighting.correlation < ALIKE and len(track.letters) > FEW):
            expected = track.expected_at(frame.time)
            if sighting.consider(frame, patch.search(frame, expected, *REACH)):
                shifts.append(sighting.shift)
            for scale in ZOOMS if track.moving and track.is_promising else ():
                if sighting.correlation < ALIKE:
                    centre = (sighting.quad if sighting.located else expected).mean(axis=0)
                    scaled = centre + (track.quad - track.quad.mean(axis=0)) * scale
                    sighting.consider(frame, patch.search(frame, scaled, *REACH))
    _keep_apart(sightings, frame)
    for sighting in sightings:
        track, middle = sighting.track, frames[(len(frames) - 1) // 2]
        if sighting.moved and not (track.moving or sighting.holds) and middle.time < frame.time:
            share = (middle.time - track.seen) / (frame.time - track.seen)
            places = (track.quad + sighting.shift * part for part in (0, share, 1))
            start, between, end = (sighting.patch.view(middle, it).correlation for it in places)
            sighting.glided = between > max(start, end, SIMILAR)
    return sightings


def _keep_apart(sightings: Sequence[Sighting], frame: TimedFrame) -> None:
    """A line may seem to have moved onto its twin, or onto a line that looks like it."""
    located = (sighting for sighting in sightings if sighting.located)
    order = sorted(located, key=lambda it: (it.moved, -it.correlation))
    quads = [sighting.quad for sighting in order]
    table = shares(quads, quads)
    for sighting, share in zip(order, np.tril(np.maximum(table, table.T), -1), strict=True):
        if sighting.moved and share.max() > MOSTLY:
            sighting.quad = sighting.track.quad
            sighting.view = sighting.patch.view(frame, sighting.quad)
