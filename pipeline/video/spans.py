"""The book of a video's tracks: when each gives its `open`, and when its `span`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

from pydantic import TypeAdapter, ValidationError

from streamocr.pipeline.config.options import ReadOptions
from streamocr.pipeline.records import Checkpoint, Error, Open, Span, language_error
from streamocr.pipeline.video.scripts import ForeignText, take_over
from streamocr.pipeline.video.subtitles import Cue, is_subtitle
from streamocr.pipeline.video.thresholds import (
    CERTAIN,
    COMPANY,
    FEW,
    FOREIGN_STAY,
    LONE_STROKES,
    RESTLESS,
    SURE,
    TICK,
    WEAK,
)
from streamocr.pipeline.video.track import Track
from streamocr.stages.ocr.geometry import Rect
from streamocr.stages.ocr.scripts import Sign

CUES_REMEMBERED = 12


@dataclass
class _State:
    tracks: list[Track] = field(default_factory=list)
    cues: list[Cue] = field(default_factory=list)
    screen: Rect = Rect(0, 0, 1, 1)  # noqa: RUF009
    foreign: ForeignText = field(default_factory=ForeignText)


class SpanBook:
    """Holds only the lines that are on screen, or have just left it."""

    def __init__(
        self, source: str, options: ReadOptions, resume: Checkpoint | None, first_id: int = 0
    ) -> None:
        self._source, self._settings, self._anywhere = source, options.video, bool(options.roi)
        self._language = options.language
        self.next_id = resume.next_id if resume else first_id
        self._state = _restored(resume) if resume else _State()

    @property
    def tracks(self) -> list[Track]:
        return self._state.tracks

    def add(self, track: Track) -> None:
        track.id, self.next_id = self.next_id, self.next_id + 1
        take_over(track, self.tracks)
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

    def is_shown(self, track: Track) -> bool:
        return self.is_text(track) and (track.announced or not self._state.foreign.holds(track))

    def advance(self, now: float, screen: Rect) -> list[Open | Span | Error]:
        self._state.screen = screen
        over = [it for it in self.tracks if it.lost and now - it.end > it.grace + 2 * TICK]
        records = self._close(over, now)
        if not self._settings.subtitles_only:  # only its end shows that a line was no watermark
            records += [record for track in self.tracks for record in self._announce(track)]
        return records

    def checkpoint(self, time: float) -> Checkpoint:
        """No later track may start before `time`."""
        listed = [track for track in self.tracks if track.letters]
        spans, pending = (
            tuple(self._span(track) for track in listed if track.announced == announced)
            for announced in (True, False)
        )
        state = _adapter().dump_json(self._state).decode()
        return Checkpoint(self._source, time, spans, pending, self.next_id, state=state)

    def close(self) -> list[Open | Span | Error]:
        return self._close(list(self.tracks), max((it.end for it in self.tracks), default=0))

    def _close(self, tracks: Sequence[Track], now: float) -> list[Open | Span | Error]:
        for track in tracks:
            track.lost = True
        records: list[Open | Span | Error] = [*self._look_for_foreign_text(now)]
        for track in sorted(tracks, key=lambda it: (it.end, it.rect.top, it.rect.left)):
            records += self._announce(track)
            if track.announced:
                records.append(self._span(track))
        self._state.tracks = [track for track in self.tracks if track not in tracks]
        return records

    def _span(self, track: Track) -> Span:
        screen = self._state.screen
        return track.span(self._source, (screen.width, screen.height) if screen.area > 1 else None)

    def _look_for_foreign_text(self, now: float) -> list[Error]:
        foreign = self._state.foreign
        suspected = any(it.sign >= Sign.GARBLED for it in self.tracks)
        foreign.see(list(filter(self._has_stayed, self.tracks)) if suspected else (), now)
        if foreign.reported or not foreign.areas:
            return []
        foreign.reported = True
        return [language_error(self._source, self._language)]

    def _has_stayed(self, track: Track) -> bool:
        """It is true of any line that could be given, so none is left out in silence."""
        stayed = not track.lost and track.unread_for + track.end - track.start >= FOREIGN_STAY
        return (stayed or track.announced or self._is_confirmed(track)) and self._is_wanted(track)

    def _is_wanted(self, track: Track) -> bool:
        if not self._settings.subtitles_only:
            return True
        return is_subtitle(track, self._state.screen, self._state.cues, anywhere=self._anywhere)

    def _announce(self, track: Track) -> list[Open]:
        state = self._state
        if track.announced or not self._is_confirmed(track):
            return []
        if state.foreign.holds(track) or not self._is_wanted(track):
            return []
        if self._settings.subtitles_only:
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
