"""One reading of one line, followed from frame to frame until its strokes change."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from pipeline.video.sighting import Sighting
from pipeline.video.strokes import Match, Strokes
from pipeline.video.wording import quality
from stages.ocr.geometry import Quad, Rect
from stages.ocr.orientation import Found
from stages.ocr.recognition import Reading
from stages.shapes.tensors import Array

MOTION_MEMORY = 0.5  # seconds for which a line counts as still in motion
MOTION_SLACK = 0.15
MOSTLY = 0.5
BLINK = 0.05  # an absence shorter than this is a glitch, not the end of an appearance
LONGEST_WAIT = 1.0  # for a changing line to settle


class Moment(Protocol):
    @property
    def time(self) -> float: ...

    @property
    def until(self) -> float: ...

    @property
    def luma(self) -> Array: ...


class Follower:
    """Keeps up with strokes that scroll or drift, forwards or backwards in time."""

    def __init__(self, strokes: Strokes, time: float) -> None:
        self.strokes = strokes
        self.offset = np.zeros(2)
        self.velocity = np.zeros(2)
        self._fix = self.offset, time
        self._moved_at = math.inf
        self._moves = 0
        self._in_sight = True

    @property
    def moving(self) -> bool:
        """One jump is not motion: the next cue may just resemble this one."""
        return self._moves >= 3 and math.hypot(*self.offset) > 0.1 * self.strokes.height

    def look(self, moment: Moment) -> Match:
        fixed, fixed_at = self._fix
        elapsed = moment.time - fixed_at
        in_motion = abs(moment.time - self._moved_at) < MOTION_MEMORY
        slack = MOTION_SLACK * (in_motion and self.moving)
        offset = fixed + self.velocity * elapsed
        match = self.strokes.compare(moment.luma, offset, slack)
        if match.lost and (self._in_sight or (in_motion and self.moving)):
            found = self.strokes.search(moment.luma, offset)
            if found is not None and math.dist(found, offset) > 0.4:
                found = fixed if math.dist(found, fixed) < 0.4 else found
                there = self.strokes.compare(moment.luma, found, slack)
                if there.kept > max(match.kept, MOSTLY):
                    recent = 0 < abs(elapsed) < MOTION_MEMORY or self.velocity.any()
                    self.velocity = (found - fixed) / (elapsed or 1) * recent
                    self._fix, offset, match = (found, moment.time), found, there
        moved = match.kept > MOSTLY and not np.array_equal(offset, self.offset)
        if moved:
            self.offset, self._moved_at, self._moves = offset, moment.time, self._moves + 1
        self._in_sight = moved or not match.lost
        return match


def faded_frames(visibilities: Sequence[float]) -> int:
    """How many frames still show a line faintly, given the last that clearly did and those after.

    A fade keeps falling at a like rate, whereas a cut falls once.
    """
    count = 0
    for before, here, after in zip(visibilities, visibilities[1:], visibilities[2:], strict=False):
        if here < 0.04 or before <= here or here - after < 0.25 * (before - here):
            break
        count += 1
    return count


def trace_back(strokes: Strokes, history: Sequence[Moment]) -> tuple[float, Follower]:
    """When strokes that are in the last frame of `history` appeared, and how they got there."""
    follower = Follower(strokes, history[-1].time)
    first, trail = len(history) - 1, [1.0]
    for index in reversed(range(first)):
        match = follower.look(history[index])
        present = not match.lost or (follower.moving and match.kept > MOSTLY)
        if present and len(trail) == 1:
            first, trail = index, [match.visibility]
            continue
        trail.append(match.visibility)
        if faded_frames(trail) < len(trail) - 2:
            break
    return history[first - faded_frames(trail)].time, follower


@dataclass
class _Change:
    """What has happened since the strokes last held."""

    began: float
    match: Match
    earlier: Match | None = None  # as of the probe before
    lost_at: float | None = None
    trail: list[tuple[float, float]] = field(default_factory=list)  # until, visibility


class Track:
    def __init__(self, found: Found, history: Sequence[Moment]) -> None:
        now = history[-1]
        self.strokes = Strokes(now.luma, found.quad)
        self._found = found
        self._whole = Rect.of(now.luma)
        self._follower = Follower(self.strokes, now.time)
        self.start, backwards = trace_back(self.strokes, history)
        self._moving = backwards.moving
        if backwards.moving:
            self._follower.velocity = backwards.velocity
        self._held = now.until, 1.0
        self._lingered = now.until
        self._change: _Change | None = None

    @property
    def reading(self) -> Reading:
        return self._found.reading

    @property
    def quad(self) -> Quad:
        quad: Quad = self._found.quad + self._follower.offset
        return quad

    @property
    def rect(self) -> Rect:
        return Rect.around(self.quad)

    @property
    def changed_at(self) -> float | None:
        return self._change and self._change.began

    @property
    def lost_at(self) -> float | None:
        """When it began to miss ink, rather than only to gain some."""
        return self._change and self._change.lost_at

    @property
    def moving(self) -> bool:
        return self._moving or self._follower.moving

    def observe(self, moment: Moment) -> None:
        match = self._follower.look(moment)
        self._moving = self.moving
        away = moment.time - self._lingered > BLINK and not self.moving
        if match.kept > MOSTLY and not away:
            self._lingered = moment.until
        if not match.lost and not away:
            self._held = moment.until, match.visibility
            if match.holds:
                self._change = None
                return
        change = self._change = self._change or _Change(moment.time, match)
        change.match = match
        if not (match.lost or away):
            change.lost_at, change.trail = None, []
            return
        if change.lost_at is None:
            change.lost_at, change.trail = moment.time, [self._held]
        change.trail.append((moment.until, match.visibility))

    def is_due(self, now: Moment, held: bool) -> bool:
        """Asked at each probe: has a change settled enough to be looked at?

        `held` says that this one frame is shown for as long as two probes would span.
        """
        if not (change := self._change):
            return False
        earlier, change.earlier = change.earlier, change.match
        if held or now.time - change.began > LONGEST_WAIT:
            return True
        if earlier is None:
            return False
        if self._lingered < now.time:
            levels = [visibility for _, visibility in change.trail]
            return faded_frames(levels) < len(levels) - 2 or len(levels) < 3
        return _alike(earlier.disturbed, change.match.disturbed)

    def confirm(self, now: Moment, readings: Iterable[Reading] = ()) -> None:
        """The line is as it was, and only its background has changed."""
        self.strokes.accept_background(now.luma, self._follower.offset)
        best = max([self.reading, *readings], key=quality)
        self._found, self._change = Found(self._found.quad, best), None

    def leaves_edges(self, now: Moment) -> bool:
        return self.strokes.leaves_edges(now.luma, self._follower.offset)

    def sighting(self) -> Sighting:
        rect = Rect.around(self._found.quad).grown(self.strokes.height / 2, 0)
        return Sighting(
            key=self,
            reading=self.reading,
            quad=self._found.quad,
            place=self.rect,
            start=self.start,
            end=self._lingered if self.moving else self._held[0],
            lingered=self._lingered,
            moving=self.moving,
            cropped=rect.left <= 0 or rect.right >= self._whole.right,
            contrast=self.strokes.contrast,
        )

    def ended(self, now: Moment, replaced_at: float = math.inf) -> Sighting:
        sighting = self.sighting()
        end = sighting.end
        if self._change and self._change.trail and not self.moving:
            times, levels = zip(*self._change.trail, strict=True)
            end = times[faded_frames(levels)]
        return sighting._replace(
            end=end if self.lost_at is not None else max(min(end, replaced_at), self.start),
            live=False,
            covered=self.strokes.was_covered(now.luma, self._follower.offset),
        )


def _alike(one: Array | None, other: Array | None) -> bool:
    if one is None or other is None:
        return one is other
    return np.count_nonzero(one ^ other) <= 0.35 * np.count_nonzero(one | other)
