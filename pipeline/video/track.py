"""One appearance of one line, followed from tick to tick."""

import math
from dataclasses import dataclass, field
from statistics import median_high
from typing import Annotated, Self

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from streamocr.pipeline.records import Point, Span, box_of
from streamocr.pipeline.sources.frames import TimedFrame
from streamocr.pipeline.video.rows import along_and_across
from streamocr.pipeline.video.thresholds import (
    BLINK,
    FEW,
    KEYSTROKE,
    LEGIBLE,
    LONG,
    LOW_CONTRAST,
    NOISY,
    OUT_OF_SIGHT,
    PROMISING,
    STILL,
    SURE,
    TICK,
    WASHED_OUT,
    WEAK,
)
from streamocr.pipeline.video.vote import Letter, letters_of, reading_of
from streamocr.stages.ocr.geometry import Quad, Rect, aspect, thickness
from streamocr.stages.ocr.recognition import Reading
from streamocr.stages.ocr.scripts import Sign
from streamocr.stages.shapes.tensors import Array

Floats = Annotated[
    Array,
    PlainValidator(lambda values: np.array(values, np.float32)),
    PlainSerializer(lambda array: array.astype(np.float32).tolist()),
]


@dataclass(eq=False)
class Track:
    """It is tentative until it is `announced`, and has ended once it has been `lost` for long."""

    id: int
    start: float
    end: float
    letters: list[Letter]
    quad: Floats
    """Where it was at `seen`."""
    seen: float
    box: Floats
    """Where it was best read."""
    entry: Point
    silent_since: float
    """When the last span that was given of this place, by the lines before it, started."""
    contrast: float = 255.0
    peak_contrast: float = 0.0
    """A cue that fades is judged at its clearest."""
    velocity: Floats = field(default_factory=lambda: np.zeros(2, np.float32))
    moving: bool = False
    """Faster than a drift or a tremor."""
    best: float = 0.0
    sightings: int = 1
    """The ticks at which it was read the same, or had not changed."""
    doubt: str = ""
    """A reading that differs, but was not sure."""
    travel: tuple[float, float] = (0.0, 0.0)
    """How far it has moved in all, in heights: along its row and across it."""
    misreadings: int = 0
    read_at: float = 0.0
    typed_at: float | None = None
    expected: bool = False
    """It stands by other text, or in its place."""
    lost: bool = False
    announced: bool = False
    signs: tuple[Sign, ...] = ()
    """Of its latest readings."""
    unread_for: float = 0.0
    """How long the tracks before it showed the same unreadable line."""

    @classmethod
    def at(cls, frame: TimedFrame, letters: list[Letter], quad: Quad) -> Self:
        quad, time = quad.astype(np.float32), frame.time
        centre = Rect.around(quad).centre
        return cls(-1, time, frame.until, letters, quad, time, quad, centre, time)

    @classmethod
    def of(cls, span: Span, now: float, *, announced: bool) -> Self:
        """From a checkpoint that holds no more than its spans."""
        reading = Reading(span.text, (span.score,) * len(span.text.replace(" ", "")))
        box = np.array(span.box, np.float32)
        quad = box + np.subtract(span.path[1], Rect.around(box).centre).astype(np.float32)
        known = span.id, span.start, span.end, letters_of(reading), quad, now, box, span.path[0]
        track = cls(*known, now, sightings=2, peak_contrast=255.0, announced=announced)
        track.lost = span.end <= now
        return track

    @property
    def reading(self) -> Reading:
        return reading_of(self.letters)._replace(sign=self.sign)

    @property
    def sign(self) -> Sign:
        return median_high(self.signs or [Sign.NONE])

    @property
    def height(self) -> float:
        return max(thickness(self.quad), 1)

    @property
    def rect(self) -> Rect:
        return Rect.around(self.quad)

    @property
    def crawls(self) -> bool:
        """As a ticker does: steadily along its own row."""
        along, across = self.travel
        return self.moving and along > 10 * across + 1 and aspect(self.quad) > LONG

    @property
    def is_legible(self) -> bool:
        return sum(letter.score for letter in self.letters) > LEGIBLE * len(self.letters)

    @property
    def is_promising(self) -> bool:
        """It is worth tracing and looking for."""
        least = PROMISING if len(self.letters) > FEW else SURE
        return sum(letter.score for letter in self.letters) > least * len(self.letters)

    @property
    def fills_its_box(self) -> bool:
        """No other text need be sought there. A blur can read as one huge character."""
        return len(self.letters) > FEW and self.is_promising

    @property
    def is_clean(self) -> bool:
        return all(letter.score >= SURE and letter.lead > WEAK for letter in self.letters)

    @property
    def needs_second_reading(self) -> bool:
        """One character is in doubt, and a still line would never be read again."""
        once = not self.moving and all(letter.joined <= 1 for letter in self.letters)
        return once and self.is_promising and any(it.score < PROMISING for it in self.letters)

    @property
    def is_noisy(self) -> bool:
        """As a watermark is, which comes and goes with its background."""
        return self.misreadings >= NOISY or self.contrast < LOW_CONTRAST

    @property
    def grace(self) -> float:
        """For how long it may be away and still be the same appearance."""
        noisy = min(self.end - self.start, WASHED_OUT) * self.is_noisy
        return max(noisy, OUT_OF_SIGHT if self.moving else BLINK)

    def may_be_typed(self, time: float) -> bool:
        """Whether characters that have come by this tick belong to it."""
        first, later = KEYSTROKE
        due = self.start + first if self.typed_at is None else self.typed_at + later
        return time < due + TICK

    def expected_at(self, time: float) -> Quad:
        shift = self.velocity * np.float32(time - self.seen)
        return self.quad + shift if self.moving else self.quad

    def confirm(self, quad: Quad, shift: Array, frame: TimedFrame, *, clear: bool = True) -> None:
        self._move(quad, shift, frame.time)
        self.end, self.doubt = frame.until, ""
        self.sightings, self.misreadings = self.sightings + 1, self.misreadings + (not clear)

    def came_from(self, first: TimedFrame, quad: Quad) -> None:
        self.start, self.entry = first.time, Rect.around(quad).centre
        here, time = self.quad, self.seen
        self.seen = first.time
        self._move(here, here[0] - quad[0], time)

    def _move(self, quad: Quad, shift: Array, time: float) -> None:
        """`quad` may have another size, so it does not tell the `shift`."""
        steps = [abs(step) / self.height for step in along_and_across(self.quad, shift)]
        self.velocity = (shift / (time - self.seen or math.inf)).astype(np.float32)
        self.moving = max(steps) > STILL and time > self.seen
        if self.moving:
            self.travel = self.travel[0] + steps[0], self.travel[1] + steps[1]
        self.quad, self.seen = quad.astype(np.float32, copy=False), time

    def span(self, source: str, size: tuple[int, int] | None = None) -> Span:
        reading, path = self.reading, (self.entry, self.rect.centre)
        score, box = round(reading.score, 4), box_of(self.box)
        times = self.start, self.end
        return Span(source, self.id, *times, reading.text, score, box, path, frame_size=size)
