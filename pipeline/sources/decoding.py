"""The one decoding loop, for files and URLs: when each frame is shown, and what was wrong."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from fractions import Fraction
from typing import TypeAlias

from av.video import VideoFrame
from av.video.codeccontext import VideoCodecContext

from streamocr.pipeline.sources.frames import MOST_PIXELS, Display, TimedFrame
from streamocr.stages.devices.cores import usable_cores
from streamocr.stages.errors import InputError

PIXEL_LIMIT = {"max_pixels": str(2 * MOST_PIXELS)}  # for a stream that outgrows its header
DAMAGED_PACKETS = "some of the video's packets are damaged, and were skipped"
# Past these many seconds, timestamps have jumped. FFmpeg has the same rule for spliced ones.
LONGEST_STEP_BACK, LONGEST_SPLICED_STEP, LONGEST_STEP = 1.0, 10.0, 86_400.0

Timed: TypeAlias = tuple[VideoFrame, float]


class Timeline:
    """Turns timestamps into times that never run backwards.

    Where timestamps are `spliced`, as a broadcast's are, a far shorter step is a jump.
    """

    def __init__(self, stamp: float | None, time: float, *, spliced: bool) -> None:
        self._origin, self.time = (stamp or 0) - time, time
        self._longest = LONGEST_SPLICED_STEP if spliced else LONGEST_STEP

    def advance(self, stamp: float | None, expected_step: float) -> float:
        if stamp is None:
            self.time += expected_step
        elif -LONGEST_STEP_BACK <= stamp - self._origin - self.time < expected_step + self._longest:
            self.time = max(stamp - self._origin, self.time)
        else:
            self.time += expected_step
            self._origin = stamp - self.time
        return self.time

    def skip(self, seconds: float) -> None:
        self.time += seconds
        self._origin -= seconds


class Video(ABC):
    """What is on screen from `start` to `end`. A subclass fills in what it learns on opening."""

    def __init__(self, start: float, end: float) -> None:
        self.start, self.end = start, end
        self.stopped = self.live = False
        self._display: Display | None = None
        self._tick = Fraction(1, 10**6)
        self._step = self._promised = 0.0
        """Seconds of one frame, and those that the container vouches for."""
        self._damage: str | None = None
        self.lag: float | None = None
        """Seconds for which the latest live frame had to wait."""

    def stop(self) -> None:
        """Ends `frames`, from any thread."""
        self.stopped = True

    def frames(self) -> Generator[TimedFrame]:
        """Raises `InputError` after all that can be read."""
        until = None
        with closing(self._timed()) as timed:
            for frame, time, until in self._with_ends(timed):
                if self.stopped or time >= self.end:
                    break
                if until > self.start:
                    assert self._display
                    self._display = self._display.of(frame)
                    shown = max(time, self.start), min(until, self.end)
                    yield TimedFrame(frame, self._display, *shown)
            else:
                if until is not None and until < self._promised - 1:
                    ends = f"it ends at {until:.1f} s of {self._promised:.1f} s"
                    self._damage = f"the video is truncated: {ends}"
        if self.stopped or self.live:
            return
        if until is None:
            raise InputError("no frame of the video can be decoded")
        if self._damage:
            raise InputError(self._damage, "damaged")
        if until <= self.start:
            raise InputError(f"the video ends at {until:.1f} s, before `start`", "outside")

    @abstractmethod
    def _timed(self) -> Generator[Timed]:
        """Each frame with its time, from `start` or before."""

    def _stamp(self, frame: VideoFrame) -> float | None:
        return None if frame.pts is None else float(frame.pts * self._tick)

    def _by_stamps(
        self, first: VideoFrame, time: float, rest: Iterable[VideoFrame], *, spliced: bool
    ) -> Iterator[Timed]:
        timeline = Timeline(self._stamp(first), time, spliced=spliced)
        yield first, time
        for frame in rest:
            yield frame, round(timeline.advance(self._stamp(frame), self._step), 6)

    def _with_ends(self, timed: Iterator[Timed]) -> Iterator[tuple[VideoFrame, float, float]]:
        """A frame is shown until the next. A fault comes after the last."""
        last, fault = next(timed, None), None
        if not last:
            return
        try:
            for following in timed:
                yield *last, following[1]
                last = following
        except InputError as error:
            fault = error
        length = float(last[0].duration * self._tick)
        yield *last, round(last[1] + (length if 0 < length < LONGEST_STEP else self._step), 6)
        if fault:
            raise fault


def prepare_decoder(decoder: VideoCodecContext, *, threaded: bool) -> None:
    decoder.options = dict(PIXEL_LIMIT)
    decoder.thread_type = "AUTO"
    # FFmpeg's own rule, but for the cores that a container really has.
    decoder.thread_count = min(usable_cores() + 1, 16) if threaded else 1
