"""One appearance of one line: which sightings carry it on, and what its best text is."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streamocr.pipeline.records import Point, Span, box_of
from streamocr.pipeline.video import wording
from streamocr.pipeline.video.sighting import BLINK, Sighting
from streamocr.stages.ocr.geometry import Quad, Rect
from streamocr.stages.ocr.recognition import Reading

OUT_OF_SIGHT = 1.0  # seconds; a moving line may be lost for this long
KEYSTROKE = 1.0  # once typing, a longer pause makes what is typed so far a span
FLEETING = 0.45  # text that grows sooner than this is being typed
CONFIRMATION = 0.2  # in `wording.quality`: just under one sure character
LONGEST_CRAWL = 400  # characters; an endless ticker is cut into spans


@dataclass(eq=False)
class Appearance:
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

    @classmethod
    def restored(cls, span: Span, *, announced: bool) -> Self:
        reading = Reading(span.text, (span.score,) * len(span.text.replace(" ", "")))
        quad = np.array(span.box, np.float32)
        place = Rect.around(quad)
        place = place.moved(*np.subtract(span.path[1], place.centre))
        last = Sighting(
            object(), reading, quad, place, span.start, span.end, span.end, span.path[0]
        )
        return replace(
            cls.of(span.id, last._replace(live=False)), announced=announced, resumed=True
        )

    def span(self, source: str) -> Span:
        text, score = self.reading.text, round(self.reading.score, 4)
        path = self.entry, self.last.place.centre
        return Span(
            source, self.id, self.start, self.last.end, text, score, box_of(self.quad), path
        )

    def is_over_by(self, time: float) -> bool:
        return not self.last.live and self.last.lingered + _grace(self.last.moving) < time

    def likeness(self, new: Sighting) -> tuple[bool, float]:
        return self.reading.letters == new.reading.letters, new.place.share_in(self.last.place)

    def extend(self, sighting: Sighting) -> None:
        reread = sighting.key == self.last.key and sighting.reading != self.last.reading
        if reread and wording.quality(sighting.reading) > wording.quality(self.reading):
            self.reading = sighting.reading
        self.last = sighting
        self.moved |= sighting.moving

    def take_over(self, new: Sighting) -> bool:
        """Carries on with `new`, if that is more of the same appearance."""
        if not (reading := self._continued(new)):
            return False
        self.typed |= self._is_typed_on(new)
        if reading.letters != self.reading.letters:
            self.reworded, self.confirmations = new.start, 0
        elif new.reading.letters == reading.letters:
            self.confirmations += 1
        if reading is not self.reading:
            self.reading, self.quad = reading, new.quad
        self.resumed = False
        self.extend(new)
        return True

    def _continued(self, new: Sighting) -> Reading | None:
        """Its text from now on, if `new` carries it on."""
        old = self.last
        moving = old.moving or new.moving
        if new.start > old.lingered + _grace(moving):
            return None
        overlaps = max(old.place.share_in(new.place), new.place.share_in(old.place)) > 0.4
        if new.reading.letters in (old.reading.letters, self.reading.letters):
            if not (overlaps or moving or self.resumed):
                return None
            return (
                self._better(new) if new.reading.letters == self.reading.letters else self.reading
            )
        size = min(new.place.height, new.place.width)
        near = (old.place.grown(3 * size, size / 2) & new.place).area > 0
        return self._reworded(new) if (near if moving else overlaps) else None

    def _reworded(self, new: Sighting) -> Reading | None:
        """Other text in its place may be more of a ticker, typing, a caret or a misreading."""
        old = self.last
        crawls = (old.moving or new.moving) and (old.cropped or new.cropped)
        if crawls and len(self.reading.text) < LONGEST_CRAWL:
            return wording.spliced(self.reading, new.reading)
        if old.lingered > new.start and wording.adds_caret(old.reading, new.reading):
            return new.reading
        if self._is_typed_on(new):
            return new.reading
        if old.nearly_intact and wording.adds_caret(new.reading, old.reading):
            return self.reading
        return self._better(new) if self.resumed or _is_misreading(old, new) else None

    def _better(self, new: Sighting) -> Reading:
        """A text that was read twice outweighs a slightly surer one that was read once."""
        lead = wording.quality(new.reading) - wording.quality(self.reading)
        rival = new.reading.letters != self.reading.letters and self.confirmations > 0
        return new.reading if lead > CONFIRMATION * rival else self.reading

    def _is_typed_on(self, new: Sighting) -> bool:
        """Typed text grows quickly and stays put, whereas a longer centred cue shifts."""
        old = self.last
        stayed = old.lingered > new.start and old.place == Rect.around(old.quad)
        quick = self.typed or old.changed_at - old.start < FLEETING
        typing = quick and old.changed_at - self.reworded < KEYSTROKE
        same_line = old.place.share_in(new.place) > 0.4
        return stayed and typing and same_line and wording.extends(new.reading, old.reading)


def _grace(moving: bool) -> float:
    """For how long a line may be away and still be the same appearance."""
    return OUT_OF_SIGHT if moving else BLINK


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
