"""The book of a video's tracks: when each gives its `open`, and when its `span`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

from pydantic import TypeAdapter, ValidationError

from streamocr.pipeline.config.options import ReadOptions
from streamocr.pipeline.records import Checkpoint, Open, Span
from streamocr.pipeline.video.subtitles import Cue, is_subtitle
from streamocr.pipeline.video.thresholds import (
    CERTAIN,
    COMPANY,
    FEW,
    LONE_STROKES,
    RESTLESS,
    SURE,
    TICK,
    WEAK,
)
from streamocr.pipeline.video.track import Track
from streamocr.stages.ocr.geometry import Rect

CUES_REMEMBERED = 12


@dataclass
class _State:
    tracks: list[Track] = field(default_factory=list)
    cues: list[Cue] = field(default_factory=list)
    screen: Rect = Rect(0, 0, 1, 1)  # noqa: RUF009


class SpanBook:
    """Holds only the lines that are on screen, or have just left it."""

    def __init__(
        self, source: str, options: ReadOptions, resume: Checkpoint | None, first_id: int = 0
    ) -> None:
        self._source, self._settings, self._anywhere = source, options.video, bool(options.roi)
        self.next_id = resume.next_id if resume else first_id
        self._state = _restored(resume) if resume else _State()

    @property
    def tracks(self) -> list[Track]:
        return self._state.tracks

    def add(self, track: Track) -> None:
        track.id, self.next_id = self.next_id, self.next_id + 1
        self.tracks.append(track)

    def is_text(self, track: Track) -> bool:
        """Road markings and rows of lights read as a character or two, so those must be surer."""
        least = self._settings.min_score
        chars = [letter.char for letter in track.letters if letter.char.isalnum()]
        if (len(chars) <= FEW or len(set(chars)) == 1) and not (track.announced or track.expected):
            valued = "".join(chars).isdigit() and self._has_company(track)
            alone = LONE_STROKES if len(chars) == 1 else CERTAIN
            least = max(least, SURE if valued else alone)
        return bool(chars) and sum(it.score for it in track.letters) >= least * len(track.letters)

    def advance(self, now: float, screen: Rect) -> list[Open | Span]:
        self._state.screen = screen
        over = [it for it in self.tracks if it.lost and now - it.end > it.grace + 2 * TICK]
        records = self._close(over)
        if not self._settings.subtitles_only:  # only its end shows that a line was no watermark
            records += [record for track in self.tracks for record in self._announce(track)]
        return records

    def checkpoint(self, time: float) -> Checkpoint:
        """No later track may start before `time`."""
        listed = [track for track in self.tracks if track.letters]
        spans, pending = (
            tuple(track.span(self._source) for track in listed if track.announced == announced)
            for announced in (True, False)
        )
        state = _adapter().dump_json(self._state).decode()
        return Checkpoint(self._source, time, spans, pending, self.next_id, state=state)

    def close(self) -> list[Open | Span]:
        return self._close(list(self.tracks))

    def _close(self, tracks: Sequence[Track]) -> list[Open | Span]:
        records: list[Open | Span] = []
        for track in sorted(tracks, key=lambda it: (it.end, it.rect.top, it.rect.left)):
            track.lost = True
            records += self._announce(track)
            if track.announced:
                records.append(track.span(self._source))
        self._state.tracks = [track for track in self.tracks if track not in tracks]
        return records

    def _announce(self, track: Track) -> list[Open]:
        if track.announced or not self._is_confirmed(track):
            return []
        if self._settings.subtitles_only:
            state = self._state
            if not is_subtitle(track, state.screen, state.cues, anywhere=self._anywhere):
                return []
            cue = Cue(track.start, track.end, track.height, track.peak_contrast)
            state.cues = [*state.cues[-CUES_REMEMBERED:], cue]
        track.announced = True
        span = track.span(self._source)
        return [Open(span.source, span.id, span.start, span.text, span.score, span.box)]

    def _is_confirmed(self, track: Track) -> bool:
        """Seen twice, or once and surely. A counter that never holds still gives a sample."""
        lasts = track.end - track.start >= self._settings.min_duration - 1e-6
        samples = track.lost and track.start - track.silent_since >= RESTLESS - TICK
        if not ((lasts or samples) and self.is_text(track)):
            return False
        sure = min(letter.score for letter in track.letters) >= SURE
        if not sure and track.travel[1] and all(it.lead < WEAK for it in track.letters):
            return False  # half of a line, at the top or the bottom of the picture
        sure |= len(track.letters) > 2 * FEW and track.reading.score >= CERTAIN
        glimpsed = track.lost and sure and (len(track.letters) > FEW or not track.moving)
        return track.sightings > 1 or glimpsed

    def _has_company(self, track: Track) -> bool:
        near = track.rect.grown(COMPANY * track.height, track.height)
        others = (it for it in self.tracks if it.announced and len(it.letters) > 1)
        return not track.moving and any((near & other.rect).area for other in others)


def _restored(checkpoint: Checkpoint) -> _State:
    with suppress(ValidationError):  # it is from another release
        return _adapter().validate_json(checkpoint.state or "")
    lists = (checkpoint.spans, True), (checkpoint.pending, False)
    tracks = (
        Track.of(it, checkpoint.time, announced=given) for spans, given in lists for it in spans
    )
    return _State(sorted(tracks, key=lambda track: track.id))


@cache
def _adapter() -> TypeAdapter[_State]:
    return TypeAdapter(_State)
