"""From sightings to spans: which sightings are one appearance of one line, and its best text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pipeline.records import Checkpoint, Open, Point, Span, box_of
from pipeline.settings.sources import VideoSettings
from pipeline.video import subtitles, wording
from pipeline.video.sighting import BLINK, Sighting
from stages.ocr.geometry import Quad, Rect
from stages.ocr.recognition import Reading

OUT_OF_SIGHT = 1.0  # seconds; a moving line may be lost for this long
REDISCOVERY = 0.5  # how long it can take to find a line that is already there
KEYSTROKE = 1.0  # once typing, a longer pause makes what is typed so far a span
FLEETING = 0.45  # text that grows sooner than this is being typed
CONFIRMATION = 0.2  # in `wording.quality`: just under one sure character
LONGEST_CRAWL = 400  # characters; an endless ticker is cut into spans


@dataclass(eq=False)
class _Appearance:
    id: int
    start: float
    entry: Point
    reading: Reading
    quad: Quad
    last: Sighting
    reworded: float
    """When its text last changed."""
    typed: bool = False
    moved: bool = False
    announced: bool = False
    resumed: bool = False
    confirmations: int = 0
    """How many later sightings were read as the same text."""

    @classmethod
    def of(cls, number: int, first: Sighting) -> Self:
        start, entry = first.start, first.entry or first.place.centre
        return cls(
            number, start, entry, first.reading, first.quad, first, start, moved=first.moving
        )


class SpanBook:
    """Holds only the appearances that are on screen, or have only just left it."""

    def __init__(
        self, source: str, settings: VideoSettings, resume: Checkpoint | None, first_id: int = 0
    ) -> None:
        self._source = source
        self._settings = settings
        self._open: list[_Appearance] = []
        self.next_id = resume.next_id if resume else first_id
        if resume:
            self._open += [_restored(span, announced=True) for span in resume.spans]
            self._open += [_restored(span, announced=False) for span in resume.pending]
            self._open.sort(key=lambda appearance: appearance.id)

    def update(self, sightings: Iterable[Sighting], now: float) -> list[Open | Span]:
        """`sightings` are those that are live or have just ended."""
        known = {appearance.last.key: appearance for appearance in self._open}
        new = []
        for sighting in sightings:
            if appearance := known.get(sighting.key):
                _extend(appearance, sighting)
            else:
                new.append(sighting)
        for sighting in sorted(new, key=_position):
            self._place(sighting)
        records = self._close_before(now - REDISCOVERY)
        if not self._settings.subtitles_only:  # only its end shows that a line was no watermark
            for appearance in self._open:
                records += self._announce(appearance)
        return records

    def checkpoint(self, time: float) -> list[Open | Span | Checkpoint]:
        """No later sighting may start before `time`."""
        records = self._close_before(time)
        spans, pending = (
            tuple(self._span(each) for each in self._open if each.announced == announced)
            for announced in (True, False)
        )
        return [*records, Checkpoint(self._source, time, spans, pending, self.next_id)]

    def close(self) -> list[Open | Span]:
        return self._close(list(self._open))

    def _place(self, sighting: Sighting) -> None:
        def fit(each: _Appearance) -> tuple[bool, float]:
            same = each.reading.letters == sighting.reading.letters
            return same, sighting.place.share_in(each.last.place)

        ended = (appearance for appearance in self._open if not appearance.last.live)
        for appearance in sorted(ended, key=fit, reverse=True):
            if reading := _continued(appearance, sighting):
                appearance.typed |= _is_typed_on(appearance, sighting)
                if reading.letters != appearance.reading.letters:
                    appearance.reworded, appearance.confirmations = sighting.start, 0
                elif sighting.reading.letters == reading.letters:
                    appearance.confirmations += 1
                if reading is not appearance.reading:
                    appearance.reading, appearance.quad = reading, sighting.quad
                appearance.resumed = False
                _extend(appearance, sighting)
                return
        self._open.append(_Appearance.of(self.next_id, sighting))
        self.next_id += 1

    def _close_before(self, time: float) -> list[Open | Span]:
        ended = (each for each in self._open if not each.last.live)
        return self._close([a for a in ended if a.last.lingered + _grace(a.last.moving) < time])

    def _close(self, appearances: Sequence[_Appearance]) -> list[Open | Span]:
        records: list[Open | Span] = []
        for appearance in sorted(
            appearances, key=lambda each: (each.last.end, *_position(each.last))
        ):
            self._open.remove(appearance)
            records += self._announce(appearance)
            if appearance.announced:
                records.append(self._span(appearance))
        return records

    def _announce(self, appearance: _Appearance) -> list[Open]:
        shown = appearance.last.lingered - appearance.start
        if appearance.announced or shown < self._settings.min_duration - 1e-6:
            return []
        if self._settings.subtitles_only and not subtitles.behaves_like_one(
            shown, appearance.moved, appearance.last.contrast
        ):
            return []
        appearance.announced = True
        span = self._span(appearance)
        return [Open(span.source, span.id, span.start, span.text, span.score, span.box)]

    def _span(self, appearance: _Appearance) -> Span:
        reading, box = appearance.reading, box_of(appearance.quad)
        times = appearance.start, appearance.last.end
        score, path = round(reading.score, 4), (appearance.entry, appearance.last.place.centre)
        return Span(self._source, appearance.id, *times, reading.text, score, box, path)


def _grace(moving: bool) -> float:
    """For how long a line may be away and still be the same appearance."""
    return OUT_OF_SIGHT if moving else BLINK


def _position(sighting: Sighting) -> tuple[int, int]:
    return sighting.place.top, sighting.place.left


def _restored(span: Span, *, announced: bool) -> _Appearance:
    reading = Reading(span.text, (span.score,) * len(span.text.replace(" ", "")))
    quad = np.array(span.box, np.float32)
    place = Rect.around(quad)
    place = place.moved(*np.subtract(span.path[1], place.centre))
    last = Sighting(object(), reading, quad, place, span.start, span.end, span.end, span.path[0])
    appearance = _Appearance.of(span.id, last._replace(live=False))
    return replace(appearance, announced=announced, resumed=True)


def _extend(appearance: _Appearance, sighting: Sighting) -> None:
    reread = sighting.key == appearance.last.key and sighting.reading != appearance.last.reading
    if reread and wording.quality(sighting.reading) > wording.quality(appearance.reading):
        appearance.reading = sighting.reading
    appearance.last = sighting
    appearance.moved |= sighting.moving


def _continued(appearance: _Appearance, new: Sighting) -> Reading | None:
    """The appearance's text from now on, if `new` carries it on."""
    old = appearance.last
    moving = old.moving or new.moving
    if new.start > old.lingered + _grace(moving):
        return None
    # A text that was read twice outweighs a slightly surer one that was read once.
    lead = wording.quality(new.reading) - wording.quality(appearance.reading)
    rival = new.reading.letters != appearance.reading.letters and appearance.confirmations > 0
    better = new.reading if lead > CONFIRMATION * rival else appearance.reading
    size = min(new.place.height, new.place.width)
    overlaps = max(old.place.share_in(new.place), new.place.share_in(old.place)) > 0.4
    near = (old.place.grown(3 * size, size / 2) & new.place).area > 0
    if new.reading.letters in (old.reading.letters, appearance.reading.letters):
        if not (overlaps or moving or appearance.resumed):
            return None
        if new.reading.letters == appearance.reading.letters:
            return better
        return appearance.reading
    if not (near if moving else overlaps):
        return None
    if moving and (old.cropped or new.cropped) and len(appearance.reading.text) < LONGEST_CRAWL:
        return wording.spliced(appearance.reading, new.reading)
    if old.lingered > new.start and wording.adds_caret(old.reading, new.reading):
        return new.reading
    if _is_typed_on(appearance, new):
        return new.reading
    if old.nearly_intact and wording.adds_caret(new.reading, old.reading):
        return appearance.reading
    return better if appearance.resumed or _is_misreading(old, new) else None


def _is_misreading(old: Sighting, new: Sighting) -> bool:
    """Whether two readings of one place differ only through what got in the way."""
    clear = all(each.score > 0.97 and len(each.text) > 12 for each in (old.reading, new.reading))
    if wording.similarity(old.reading, new.reading) < (0.85 if clear else 0.6):
        return False
    differences = wording.sure_differences(old.reading, new.reading)
    # Text that gains or loses a character shifts, unless the character was only hidden.
    same_extent = abs(old.place.width - new.place.width) < 0.25 * new.place.height
    recounted = len(old.reading.letters) != len(new.reading.letters)
    same_ends = all(old.reading.text[end] == new.reading.text[end] for end in (0, -1))
    hidden = old.nearly_intact and same_extent and recounted and same_ends
    if old.moving or new.moving or old.covered or hidden:  # even so, a changed number is news
        return not any(all(map(str.isdigit, pair)) for pair in differences)
    return not differences


def _is_typed_on(appearance: _Appearance, new: Sighting) -> bool:
    """Typed text grows quickly and stays put, whereas a longer centred cue shifts."""
    old = appearance.last
    stayed = old.lingered > new.start and old.place == Rect.around(old.quad)
    quick = appearance.typed or old.changed_at - old.start < FLEETING
    typing = quick and old.changed_at - appearance.reworded < KEYSTROKE
    same_line = old.place.share_in(new.place) > 0.4
    return stayed and typing and same_line and wording.extends(new.reading, old.reading)
