"""One reading of one line, followed from frame to frame until its strokes change."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from streamocr.pipeline.video.sighting import BLINK, Sighting
from streamocr.pipeline.video.strokes import Match, Strokes
from streamocr.pipeline.video.wording import quality
from streamocr.stages.ocr.geometry import Quad, Rect
from streamocr.stages.ocr.orientation import ReadLine
from streamocr.stages.ocr.recognition import Reading
from streamocr.stages.shapes.tensors import Array

MOTION_MEMORY = 0.5  # seconds for which a line counts as still in motion
MOTION_SLACK = 0.15
MOSTLY, NEARLY_ALL = 0.5, 0.8  # shares of a line's ink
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
        self.velocity: Array | None = None
        self._fix = self.offset, time
        self._moved_at = math.inf
        self._moves = 0
        self._kept = 1.0

    @property
    def moving(self) -> bool:
        """One jump is not motion: the next cue may just resemble this one."""
        return self._moves >= 3 and math.hypot(*self.offset) > 0.1 * self.strokes.height

    def look(self, moment: Moment) -> Match:
        fixed, fixed_at = self._fix
        elapsed = moment.time - fixed_at
        under_way = abs(moment.time - self._moved_at) < MOTION_MEMORY and self.moving
        slack = MOTION_SLACK * under_way
        offset = self._expected_at(moment.time)
        match = self.strokes.compare(moment.luma, offset, slack)
        slipping = self._kept > MOSTLY and match.kept < self._kept - 0.005
        if match.lost and (slipping or under_way):
            found = self.strokes.search(moment.luma, offset)
            if found is not None and math.dist(found, offset) > 0.4:
                found = fixed if math.dist(found, fixed) < 0.4 else found
                there = self.strokes.compare(moment.luma, found, slack)
                if there.kept > max(match.kept, MOSTLY):
                    steady = abs(elapsed) < MOTION_MEMORY or self.velocity is not None
                    goes_on = steady and elapsed and found is not fixed
                    self.velocity = (found - fixed) / elapsed if goes_on else None
                    self._fix, offset, match = (found, moment.time), found, there
        moved = match.kept > MOSTLY and offset is not self.offset
        if moved:
            self.offset, self._moved_at, self._moves = offset, moment.time, self._moves + 1
        self._kept = match.kept if match.lost and not moved else 1.0
        return match

    def is_on_course(self, moment: Moment) -> bool:
        """Whether a steadily moving line is where it should be, so earlier frames need no look."""
        if self.velocity is None or not self.moving:
            return False
        return self.strokes.compare(moment.luma, self._expected_at(moment.time), MOTION_SLACK).holds

    def _expected_at(self, time: float) -> Array:
        fixed, fixed_at = self._fix
        return fixed if self.velocity is None else fixed + self.velocity * (time - fixed_at)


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


def trace_back(
    strokes: Strokes, history: Sequence[Moment], enough: float
) -> tuple[float, Follower]:
    """When strokes that are in the last frame of `history` appeared, and how they got there.

    While more than `enough` of the ink is there, what is missing is put down to the background.
    """
    follower = Follower(strokes, history[-1].time)
    first, trail = len(history) - 1, [1.0]
    for index in reversed(range(first)):
        match = follower.look(history[index])
        least = MOSTLY if follower.moving else enough
        if (not match.lost or match.kept > least) and len(trail) == 1:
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
    first_loss: float | None = None
    lacks_ink: bool = False


class Track:
    """`similar` says that it takes over from a line that looks much the same."""

    def __init__(self, found: ReadLine, history: Sequence[Moment], *, similar: bool) -> None:
        now = history[-1]
        self.strokes = Strokes(now.luma, found.quad)
        self.rect = self.read_at = Rect.around(found.quad)
        self._found = found
        reach = self.rect.grown(self.strokes.height / 2, 0)
        self.cropped = reach.left <= 0 or reach.right >= now.luma.shape[1]
        self._follower = Follower(self.strokes, now.time)
        # In a short line, a little ink is all that tells one character from another.
        enough = (
            1 if similar else max(1 - 0.08 * self.rect.area / self.strokes.height**2, NEARLY_ALL)
        )
        self.start, backwards = trace_back(self.strokes, history, enough)
        self._entry = self.rect.moved(*backwards.offset).centre
        self.moving = backwards.moving
        if self.moving:
            self._follower.velocity = backwards.velocity
        # Until when, and how visible: the last frame with nearly all the ink, and those after.
        self._trail = [(now.until, 1.0)]
        self._lingered = now.until
        self._covered_at = -math.inf
        self._change: _Change | None = None

    @property
    def reading(self) -> Reading:
        return self._found.reading

    @property
    def quad(self) -> Quad:
        quad: Quad = self._found.quad + self._follower.offset
        return quad

    @property
    def changed_at(self) -> float | None:
        return self._change.began if self._change else None

    @property
    def lost_at(self) -> float | None:
        """When it began to miss ink, rather than only to gain some."""
        return self._change.first_loss if self._change and self._change.lacks_ink else None

    @property
    def kept(self) -> float:
        return self._change.match.kept if self._change else 1.0

    @property
    def sideways_speed(self) -> float:
        """Pixels a second, for a line that crawls along its row; otherwise zero."""
        across, down = (0, 0) if self._follower.velocity is None else abs(self._follower.velocity)
        return float(across) if across > 10 * down else 0.0

    def observe(self, moments: Sequence[Moment]) -> None:
        on_course = not self._change and self._follower.is_on_course(moments[-1])
        offset = self._follower.offset
        for moment in moments[-1:] if on_course else moments:
            away = moment.time - self._lingered > BLINK and not self.moving
            self._note(moment, self._follower.look(moment), away)
        if self._follower.offset is not offset:
            self.rect = Rect.around(self.quad)

    def _note(self, moment: Moment, match: Match, away: bool) -> None:
        self.moving = self.moving or self._follower.moving
        # Ink seems to return when the background takes its shade, which proves nothing.
        washed_out = self.lost_at is not None and match.visibility < MOSTLY
        lost = match.lost or away or washed_out
        if match.covered:
            self._covered_at = moment.time
        stands_out = match.visibility > MOSTLY  # as it does in another colour
        if (match.kept > MOSTLY or stands_out) and not away:
            self._lingered = moment.until
        if not lost or ((match.kept > NEARLY_ALL or stands_out) and not away):
            self._trail.clear()
        self._trail.append((moment.until, match.visibility))
        if not (lost or match.gained):
            self._change = None
            return
        change = self._change = self._change or _Change(moment.time, match)
        change.match = match
        change.lacks_ink = lost
        if lost and change.first_loss is None:
            change.first_loss = moment.time

    def is_due(self, now: Moment, at_once: bool) -> bool:
        """Asked at each probe: has a change settled enough to be looked at?"""
        if not (change := self._change):
            return False
        earlier, change.earlier = change.earlier, change.match
        if at_once or now.time - change.began > LONGEST_WAIT:
            return True
        if earlier is None:
            return False
        if change.match.kept < MOSTLY or self._lingered < now.time:
            # What replaces it is unreadable until it has faded.
            gradual = self._trail[:2][-1][1] > 0.3
            return not (gradual and earlier.visibility - change.match.visibility > 0.03)
        return _alike(earlier.disturbed, change.match.disturbed)

    def confirm(self, now: Moment, readings: Iterable[Reading] = ()) -> None:
        """The line is as it was, and only its background has changed."""
        if self._change:
            self.strokes.accept_background(now.luma, self._follower.offset)
        best = max([self.reading, *readings], key=quality)
        self._found, self._change = ReadLine(self._found.quad, best), None

    def leaves_edges(self, now: Moment) -> bool:
        return self.strokes.leaves_edges(now.luma, self._follower.offset)

    def is_edited_in_place(self, now: Moment) -> bool:
        """As a clock is: most of the line is as it was, and its box still fits."""
        steady = self.kept > NEARLY_ALL and not (self.moving or self.strokes.faint)
        return steady and self.strokes.still_fits(now.luma, self._follower.offset)

    def sighting(self) -> Sighting:
        times, levels = zip(*self._trail, strict=True)
        return Sighting(
            key=self,
            reading=self.reading,
            quad=self._found.quad,
            place=self.rect,
            start=self.start,
            end=self._lingered if self.moving else times[faded_frames(levels)],
            lingered=self._lingered,
            entry=self._entry,
            moving=self.moving,
            cropped=self.cropped,
            contrast=self.strokes.contrast,
        )

    def ended(self, now: Moment, replaced_at: float = math.inf) -> Sighting:
        sighting = self.sighting()
        changed_at = self.changed_at or now.time
        # A line that never settles, such as a frame counter, ended when it first changed.
        restless = replaced_at >= now.time > changed_at + LONGEST_WAIT and self.kept > MOSTLY
        end = changed_at if restless and not self.moving else min(sighting.end, replaced_at)
        return sighting._replace(
            end=end if end > self.start else sighting.end,
            live=False,
            changed_at=changed_at,
            covered=self._covered_at > changed_at - MOTION_MEMORY,
            nearly_intact=self.kept > NEARLY_ALL,
        )


def _alike(one: Array | None, other: Array | None) -> bool:
    if one is None or other is None:
        return one is other
    return bool(np.count_nonzero(one ^ other) <= 0.35 * np.count_nonzero(one | other))
