"""Keeps the tracks from tick to tick: confirms, loses, recovers and begins them."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress

import numpy as np

from streamocr.pipeline.sources.frames import TimedFrame
from streamocr.pipeline.video.following import Sighting, followed
from streamocr.pipeline.video.identity import (
    Judgement,
    Verdict,
    in_place_of,
    judge,
    likely_pairs,
    repeats,
    supersedes,
)
from streamocr.pipeline.video.looks import LookPlanner, Looks
from streamocr.pipeline.video.memory import LineMemory
from streamocr.pipeline.video.patch import Patch
from streamocr.pipeline.video.probes import Probe, probes_for, unexplained
from streamocr.pipeline.video.rows import rebased, shares
from streamocr.pipeline.video.spans import SpanBook
from streamocr.pipeline.video.thresholds import (
    ALIKE,
    BLINK,
    FEW,
    HISTORY,
    HISTORY_PIXELS,
    LATE,
    LEGIBLE,
    LONG,
    MOSTLY,
    OUT_OF_SIGHT,
    SURE,
    TICK,
    WHOLLY,
)
from streamocr.pipeline.video.ticks import Tick
from streamocr.pipeline.video.tracing import Trace, has_blinked, trace, turning_point
from streamocr.pipeline.video.track import Track
from streamocr.pipeline.video.vote import (
    chars_of,
    differences,
    in_motion,
    letters_in,
    spliced,
    voted,
)
from streamocr.stages.ocr.geometry import Quad, aspect
from streamocr.stages.ocr.orientation import ReadLine


class Tracker:
    """Each tick calls `follow`, `probes` and `update` in turn. It does no I/O."""

    def __init__(self, book: SpanBook, frame: TimedFrame) -> None:
        self._book = book
        self.restart(frame)

    def restart(self, frame: TimedFrame) -> None:
        """Keeps only what a checkpoint at this frame does, so resuming from it changes nothing."""
        self._now, self._planner = frame, LookPlanner(frame)
        self._memory = LineMemory()
        self._history = deque([frame], max(HISTORY_PIXELS // frame.rect.area, 2))
        self._patches = {it: Patch(frame, it.quad) for it in self._book.tracks if not it.lost}

    def follow(self, tick: Tick, sweep: bool) -> Looks:
        frames = tick.frames
        self._history += (frame for frame in frames if frame is not self._now)
        now = self._now = frames[-1]
        while self._history[0].until < now.time - HISTORY:
            self._history.popleft()
        self._sightings, self._gone = followed(self._patches.items(), frames), list[Track]()
        self._lose_if(self._has_blinked)
        # A sweep gives what was not legible another chance.
        self._lose_if(lambda it: sweep and not self._book.is_text(it.track))
        late = (tick.lag or 0) > LATE
        looks = self._planner.plan(self._since(now.time - BLINK), self._sightings, late=late)
        self._hints = looks.hints
        return looks._replace(quick=[], careful=[now.rect]) if sweep else looks

    def probes(
        self, quads: Sequence[Quad], wanted: Callable[[Sequence[Quad]], list[Quad]]
    ) -> tuple[list[Probe], list[Quad]]:
        """What to read, given the detected boxes: of known lines, and new boxes."""
        self._lose_if(lambda it: not (it.located and (it.holds or it.track.is_legible)))
        probes, new = probes_for(self._sightings, quads, self._now)
        # The detector often misses a lone character, so the place of a value is read anyway.
        places = (it.rect for it in self._gone if it.announced and not it.moving)
        values = [rect.quad for rect in places if rect.width < LONG * rect.height]
        lines = [it.quad for it in self._sightings if it.track.is_promising]
        new += unexplained(wanted(values), [*new, *lines], self._now)
        self._hints = unexplained(wanted(self._hints), [*new, *lines], self._now)
        new += self._hints
        self._recalled = list[ReadLine]()
        for probe in probes:
            if probe.host.correlation < ALIKE and self._recalls(probe.quad):
                self._lose(probe.host.track)
        probes = [probe for probe in probes if not probe.host.track.lost]
        return probes, [quad for quad in new if not self._recalls(quad)]

    def update(self, probes: Sequence[Probe], lines: Sequence[ReadLine]) -> None:
        """The `lines` of the probes come first."""
        probed = {probe.host for probe in probes}
        untraced = [it for it in self._book.tracks if not (it.announced or it.is_promising)]
        for sighting in self._sightings:
            if sighting not in probed and not sighting.track.lost:
                sighting.track.confirm(sighting.quad, sighting.shift, self._now)
        pairs = zip(probes, lines, strict=False)
        others = [line for probe, line in pairs if not self._carries_on(probe, line)]
        new = filter(self._is_credible, lines[len(probes) :])
        self._match(list(map(self._new_track, [*self._recalled, *others, *new])))
        for track in untraced:  # it may have been there well before it could be read
            alone = not (track.moving or track.expected)
            if alone and track.is_promising and track in self._patches:
                track.start = min(track.start, self._traced_back(track, may_move=False).frame.time)

    def _is_credible(self, line: ReadLine) -> bool:
        """Where the detector saw nothing, a window or a fence reads as a few digits."""
        hinted = (shares([line.quad], self._hints) > WHOLLY).any()
        return not hinted or (len(line.reading.letters) > FEW and line.reading.score >= SURE)

    def _has_blinked(self, sighting: Sighting) -> bool:
        track = sighting.track
        stayed = sighting.located and sighting.quad is track.quad and track.grace == BLINK
        frames = self._since(track.seen)
        return stayed and track.is_promising and has_blinked(sighting.patch, track.quad, frames)

    def _lose_if(self, condition: Callable[[Sighting], bool]) -> None:
        for sighting in filter(condition, self._sightings):
            self._lose(sighting.track)
        self._sightings = [it for it in self._sightings if not it.track.lost]

    def _recalls(self, quad: Quad) -> bool:
        if line := self._memory.recall(self._now, quad):
            self._recalled.append(line)
        return bool(line)

    def _carries_on(self, probe: Probe, line: ReadLine) -> bool:
        """False if the reading is of another line, and then the track is lost."""
        host, track, now, quad = probe.host, probe.host.track, self._now, line.quad
        old = rebased(track.letters, host.quad, quad)
        new = letters_in(line, now.rect, track.height)
        new = in_motion(new, quad, now.rect) if track.moving else new
        legible = line.reading.score >= LEGIBLE
        verdict, taken = (
            Judgement(Verdict.SAME)
            if legible and probe.extends_ticker
            else judge(host, old, new, quad, legible=legible)
        )
        if verdict is Verdict.OTHER:
            self._lose(track)
        elif verdict is Verdict.OBSCURED:
            track.confirm(host.quad, host.shift, now, clear=host.holds)
        elif verdict is Verdict.COVERED:
            track.confirm(host.quad, host.shift, now)
            self._learn(track, line)
        elif verdict is Verdict.UNSURE and not track.doubt:
            track.doubt = chars_of(new) or "?"
        elif probe.extends_ticker:
            margin = 1 / aspect(quad)
            letters = spliced(old, new, *((margin, 1) if host.moves_back else (1 - margin, 0)))
            track.letters = rebased(letters, quad, probe.whole)
            track.confirm(probe.whole, host.shift, now)
            self._learn(track, line)
        else:
            track.letters = voted(old, new, taken, cropped=host.moved or track.is_noisy)
            track.typed_at = now.time if verdict is Verdict.GROWN and taken else track.typed_at
            clear = host.moved or verdict is Verdict.GROWN or chars_of(old) == chars_of(new)
            track.confirm(quad, host.shift, now, clear=clear)
            self._learn(track, line)
        return not track.lost

    def _learn(self, track: Track, line: ReadLine) -> None:
        patch = self._patches[track] = Patch(self._now, track.quad)
        track.read_at, track.signs = self._now.time, (*track.signs[-4:], line.reading.sign)
        track.peak_contrast = max(track.peak_contrast, patch.contrast)
        quality = line.reading.score**4 * len(line.reading.letters) * math.sqrt(track.height)
        if quality > track.best or not track.moving:
            track.best, track.box, track.contrast = quality, track.quad, patch.contrast

    def _lose(self, track: Track) -> None:
        patch, frames = self._patches.pop(track), self._since(track.seen)
        track.lost = True
        self._gone.append(track)
        self._memory.remember(track, patch)
        if not (track.announced or track.is_promising):
            return
        velocity = track.velocity if track.velocity.any() else None
        last, quad = trace(patch, track.quad, frames, velocity)
        if track.moving:
            track.quad, track.seen = quad.astype(np.float32), last.time
        elif last is self._now and len(frames) > 1:  # much of it is left, or of its background
            turn = turning_point(patch, quad, frames, patch.view(last, quad).changed)
            last = frames[frames.index(turn) - 1]
        track.end = max(track.end, last.until)

    def _new_track(self, line: ReadLine) -> Track:
        track = Track.at(self._now, letters_in(line, self._now.rect), line.quad)
        self._learn(track, line)
        return track

    def _match(self, new_tracks: Sequence[Track]) -> None:
        """Each carries on the likeliest lost line, or else begins a track."""
        lost, left = [track for track in self._book.tracks if track.lost], dict.fromkeys(new_tracks)
        for old, new in likely_pairs(lost, new_tracks):
            if old.lost and new in left and self._recovers(old, new):
                del left[new], self._patches[new]
        for new in sorted(left, key=lambda track: (track.rect.top, track.rect.left)):
            tracks = self._book.tracks
            near = compress(tracks, shares([new.quad], [it.quad for it in tracks])[0])
            others = [old for old in near if old.is_legible]
            for old in [old for old in others if supersedes(new, old)]:
                others.remove(old)
                tracks.remove(old)
                self._patches.pop(old, None)
            if any(repeats(new, old) for old in others):
                del self._patches[new]
            else:
                self._begin(new, [old for old in others if old.lost and in_place_of(new, old)])

    def _recovers(self, old: Track, new: Track) -> bool:
        """A still line must have been there all along, unless it comes and goes."""
        shift = new.quad.mean(axis=0) - old.quad.mean(axis=0)
        if old.crawls:  # its box is cut by the picture's edges
            shift = old.expected_at(self._now.time)[0] - old.quad[0]
        same = chars_of(old.letters) == chars_of(new.letters)
        away = math.hypot(*shift) if same else abs(shift[1])
        moved = old.moving or not in_place_of(new, old) or away > old.height / 3
        grace = max(old.grace, OUT_OF_SIGHT * moved)
        if self._now.time - old.end > grace:
            first, _ = trace(self._patches[new], new.quad, self._since(old.end)[::-1], None)
            if first.time - old.end > grace and first is not self._history[0]:
                return False
        quad = new.quad if moved or len(new.letters) >= len(old.letters) else old.quad
        before = rebased(old.letters, old.quad + shift * moved, quad)
        now = rebased(new.letters, new.quad, quad)
        now = in_motion(now, quad, self._now.rect) if moved else now
        clear = moved or chars_of(before) == chars_of(now)
        old.letters, old.lost = voted(before, now, cropped=True), False
        old.confirm(quad, shift * moved, self._now, clear=clear)
        self._patches[old] = self._patches[new] if quad is new.quad else Patch(self._now, old.quad)
        if new.best > old.best:
            old.best, old.box = new.best, new.box
        return True

    def _begin(self, track: Track, replaced: Sequence[Track]) -> None:
        still = [old for old in replaced if not old.moving]
        if track.is_promising or (track.is_legible and any(old.announced for old in still)):
            first, quad = self._traced_back(track, may_move=not still)
            track.came_from(first, quad)
            if track.moving:
                track.letters = in_motion(track.letters, track.quad, self._now.rect)
            if first is self._history[0] and quad is track.quad:
                track.start = min(track.start, self._planner.changes.unchanged_since(track.rect))
        for old in replaced:
            if old in still and old in self._gone:
                self._succeed(old, track)
            elif not track.moving:
                track.start = min(max(track.start, old.end), self._now.time)
        self._book.add(track)

    def _traced_back(self, track: Track, *, may_move: bool) -> Trace:
        """A line may seem to have come from the place of one that only looks like it."""
        back = partial(trace, self._patches[track], track.quad, list(reversed(self._history)))
        first, quad = found = back(track.velocity if may_move else None)
        gone = (it for it in self._gone if it.is_legible and not it.moving)
        taken = shares([quad], [it.quad for it in gone if it.seen >= first.time]) > MOSTLY
        return back(None) if quad is not track.quad and taken.any() else found

    def _succeed(self, old: Track, new: Track) -> None:
        """Two lines that look alike both seem to be there on either side of the change."""
        patch, frames = self._patches[new], self._since(old.seen)
        before, view = rebased(old.letters, old.quad, new.quad), patch.view(frames[0], new.quad)
        edits = [(it, patch.columns_of(*it.places)) for it in differences(before, new.letters)]
        if new.start < old.end and len(frames) > 1 and new.is_legible:
            columns = np.zeros_like(view.changed)
            for _, part in edits:
                columns[part] = view.changed[part]
            turn = turning_point(patch, new.quad, frames, columns)
            new.start = old.end = max(turn.time, old.start)
        if view.present and frames[0].time == old.seen:  # characters that stayed keep their votes
            changed = (
                edit
                for edit, part in edits
                if view.changed_near(part) or view.stands_out(part, len(before))
            )
            new.letters = voted(before, new.letters, list(changed))
        new.expected = old.announced or old.expected
        if new.start - old.end < TICK:
            new.silent_since = old.end if old.announced else old.silent_since

    def _since(self, time: float) -> list[TimedFrame]:
        return [frame for frame in self._history if frame.until > time or frame is self._now]
