"""Watches frames go by, says where the detector should look, and keeps the tracks. No I/O."""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from streamocr.pipeline.regions import merged
from streamocr.pipeline.video.edges import Evidence, Grid
from streamocr.pipeline.video.novelty import Novelty
from streamocr.pipeline.video.sighting import Sighting
from streamocr.pipeline.video.strokes import Strokes
from streamocr.pipeline.video.tracks import MOSTLY, Moment, Track, trace_back
from streamocr.stages.ocr.geometry import Quad, Rect
from streamocr.stages.ocr.orientation import ReadLine

# Recent frames are kept to find the one on which a line first appeared.
HISTORY_SECONDS = 2.0
HISTORY_PIXELS = 200_000_000
CRAWL_TIME = 1.5  # to let more of a ticker come into view
CROSSING_TIME = 0.3  # to wait for a line that is halfway over the edge


class Plan(NamedTuple):
    to_detect: list[Rect]
    to_read: list[Quad]


class Watcher:
    def __init__(self, whole: Rect, bounds: Sequence[Rect]) -> None:
        self.tracks: list[Track] = []
        self._whole = whole
        self._bounds = bounds
        self._novelty = Novelty(Grid(whole))
        self._history: deque[Moment] = deque(maxlen=max(HISTORY_PIXELS // whole.area, 2))
        self._due: list[Track] = []
        self._edited: list[Track] = []
        self._areas: list[Rect] = []
        self._crossing: list[tuple[Rect, float]] = []  # where, and until when to leave it alone

    @property
    def settled(self) -> bool:
        return all(track.changed_at is None for track in self.tracks)

    def watch(self, moments: Sequence[Moment]) -> None:
        self._history += moments
        for track in self.tracks:
            track.observe(moments)
        while self._history[0].until < moments[-1].time - HISTORY_SECONDS:
            self._history.popleft()

    def probe(self, evidence: Evidence, *, held: bool, sweep: bool) -> Plan:
        """What to do with the latest frame. A sweep leaves nothing unexamined."""
        now = self._history[-1]
        self._due = [
            track
            for track in self.tracks
            if track.is_due(now, held or sweep)
            or (sweep and track.strokes.faint)
            or self._has_emerged(track)
        ]
        self._crossing = [each for each in self._crossing if each[1] > now.time and not sweep]
        busy = [*(track.rect for track in self.tracks), *(rect for rect, _ in self._crossing)]
        novel = self._novelty.areas(evidence, now.time, busy, sweep)
        self._edited = [track for track in self._due if track.is_edited_in_place(now)]
        changed = (
            track.rect.grown(2 * track.strokes.height, 0.7 * track.strokes.height)
            for track in self._due
            if track not in self._edited
            if track.strokes.faint
            or (track.rect.share_in(self._whole) > 0.8 and track.leaves_edges(now))
        )
        self._areas = self._within_bounds([*novel, *changed])
        return Plan(self._areas, [track.quad for track in self._edited])

    def second_look(self, quads: Sequence[Quad]) -> list[Rect]:
        """The detector can miss a short word in a strip, and see it given the whole picture."""
        calm = [track.rect for track in self._accounted_for()]
        calm += (rect for rect, _ in self._crossing)
        partial = [area for area in self._areas if self._whole.share_in(area) < 0.7]
        missed = self._novelty.is_unexplained(partial, [*calm, *map(Rect.around, quads)])
        return list(self._bounds) if missed else []

    def is_known(self, quad: Quad) -> bool:
        """Whether lines that need no new reading already account for this box."""
        rect = Rect.around(quad)
        calm = self._accounted_for()
        reaches = (t.rect.grown(0.5 * t.strokes.height, 0.3 * t.strokes.height) for t in calm)
        uncovered = 1 - sum(rect.share_in(reach) for reach in reaches)
        short, long = sorted((rect.width, rect.height))
        return uncovered < min(0.2, 1.5 * short / max(long, 1))

    def worth_reading(self, quads: Sequence[Quad]) -> list[Quad]:
        """A line that is scrolling in or out is left until all of its height shows."""
        ready = []
        for quad in quads:
            rect = Rect.around(quad)
            if self._is_at_rim(rect) and self._is_scrolling(quad):
                self._crossing.append((rect, self._history[-1].time + CROSSING_TIME))
            else:
                ready.append(quad)
        return ready

    def expects(self, line: ReadLine) -> bool:
        """Whether it stands where a short, still line of its size has just changed."""
        rect = Rect.around(line.quad)
        places = (track.rect for track in self._due if not track.moving)
        return any(
            rect.share_in(place) > 0.7
            and 2 * rect.height > place.height
            and 4 * rect.height > place.width
            for place in places
        )

    def admit(self, lines: Sequence[ReadLine]) -> list[Sighting]:
        """Takes what was read since `probe`. Gives every live sighting, and those now ended."""
        now = self._history[-1]
        replaced: dict[Track, float] = {}
        new = []
        for line in lines:
            earlier = [track for track in self.tracks if _is_succeeded(track, line)]
            intact = [t for t in earlier if t.lost_at is None and not self._has_emerged(t)]
            if intact and not _rewrites(line, intact):
                self._confirm(intact, line)
            else:
                new.append(self._begin(line, earlier))
                replaced |= dict.fromkeys(earlier, new[-1].start)
        for track in self.tracks:
            if track not in replaced and self._has_left(track):
                replaced[track] = now.time if track.kept > MOSTLY else math.inf
            elif track not in replaced and track in self._due:
                track.confirm(now)
        self.tracks = [track for track in self.tracks if track not in replaced] + new
        text = [*(track.rect for track in new), *(rect for rect, _ in self._crossing)]
        self._novelty.note_look(self._areas, text)
        ended = [track.ended(now, at) for track, at in replaced.items()]
        return ended + [track.sighting() for track in self.tracks]

    def forget_history(self) -> None:
        """No line found from now on starts before the latest frame."""
        while len(self._history) > 1:
            self._history.popleft()

    def finish(self) -> list[Sighting]:
        return [track.ended(self._history[-1]) for track in self.tracks]

    def _confirm(self, tracks: Sequence[Track], line: ReadLine) -> None:
        for track in tracks:
            same = track.reading.letters == line.reading.letters
            track.confirm(self._history[-1], [line.reading] if same else [])
        self._due = [track for track in self._due if track not in tracks]

    def _begin(self, line: ReadLine, earlier: Sequence[Track]) -> Track:
        """A new track, which starts no sooner than the lines that it replaces changed."""
        now = self._history[-1]
        track = Track(line, list(self._history), similar=any(old.kept > MOSTLY for old in earlier))
        for old in earlier:
            track.start = max(track.start, old.start, old.lost_at or old.changed_at or 0)
        if track.cropped and (speed := track.sideways_speed):
            wait = min(CRAWL_TIME, 0.4 * self._whole.width / speed)
            self._crossing.append((track.rect.grown(self._whole.width, 0), now.time + wait))
        return track

    def _accounted_for(self) -> list[Track]:
        """The tracks whose boxes need no detector."""
        return [track for track in self.tracks if track not in self._due or track in self._edited]

    def _within_bounds(self, areas: Sequence[Rect]) -> list[Rect]:
        parts = (area & bound for area in merged(areas) for bound in self._bounds)
        return [part for part in parts if part.area]

    def _has_left(self, track: Track) -> bool:
        unproven = track.lost_at is not None or track.strokes.faint or self._has_emerged(track)
        if unproven and track in self._due:
            return True
        if not track.moving:
            return False
        rect = track.rect
        if rect.share_in(self._whole) > 0.9 and all(rect.share_in(b) < 0.3 for b in self._bounds):
            return True
        # It has slid onto a twin that an older track follows.
        older = self.tracks[: self.tracks.index(track)]
        return any(
            t.reading.text == track.reading.text and rect.share_in(t.rect) > 0.8 for t in older
        )

    def _is_at_rim(self, rect: Rect) -> bool:
        return not any(b.top < rect.top - 1 and rect.bottom + 1 < b.bottom for b in self._bounds)

    def _has_emerged(self, track: Track) -> bool:
        """Whether a line that was read while half hidden at the rim has since scrolled clear."""
        clear = track.rect.grown(0, track.rect.height)
        return track.moving and self._is_at_rim(track.read_at) and not self._is_at_rim(clear)

    def _is_scrolling(self, quad: Quad) -> bool:
        recent = list(self._history)[-8:]
        _, follower = trace_back(Strokes(recent[-1].luma, quad), recent, MOSTLY)
        return bool(abs(follower.offset[1]) > max(abs(follower.offset[0]), 1))


def _is_succeeded(track: Track, line: ReadLine) -> bool:
    """Whether `line` stands in the track's place, or is its text that has slipped away from it."""
    if track.moving and track.kept < MOSTLY:
        return track.reading.letters == line.reading.letters
    old, new = track.rect, Rect.around(line.quad)
    shared = old & new
    if track.moving and old.share_in(new) > 0.8:  # perhaps only a part of it was read
        return True
    same_row = shared.height > 0.5 * max(old.height, new.height)
    return same_row and shared.width > 0.5 * min(old.width, new.width)


def _rewrites(line: ReadLine, intact: Sequence[Track]) -> bool:
    """Whether a reading says more than lines that kept all their ink.

    Otherwise the detector has only split or joined them differently this time.
    """
    letters = "".join(track.reading.letters for track in intact)
    if any(track.moving and track.cropped for track in intact):  # a later view of a ticker
        return line.reading.letters not in letters
    if len(line.reading.letters) != len(letters):
        return len(line.reading.letters) > len(letters)
    return len(intact) == 1 and intact[0].changed_at is not None and line.reading.letters != letters
