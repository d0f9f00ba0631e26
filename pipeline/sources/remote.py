"""The frames of one connection. A live one skips to the present whenever it falls behind."""

import math
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from time import monotonic
from typing import Any, TypeAlias, cast

import av
from av.video import VideoFrame
from av.video.codeccontext import VideoCodecContext

from pipeline.settings import Settings
from pipeline.sources.connection import MOST_LAG, Arrival, Connection
from pipeline.sources.relay import Header, Packet, display_matrix
from pipeline.sources.shots import Screen, Shot, Timeline, check_size
from pipeline.sources.urls import Url
from pipeline.sources.video import DAMAGED_PACKETS, check_reached, prepare_decoder, truncation
from stages.errors import InputError

CAUGHT_UP = 0.2  # seconds of lag
DRIFT = 0.01  # the most by which a camera's clock is taken to run slow
ONE_THREAD = 1920 * 1088  # pixels; each further thread would hold a frame back

Frames: TypeAlias = Iterator[tuple[VideoFrame, Arrival]]


class LiveClock:
    """The time of a live source, which runs on through outages, and its wall-clock time."""

    def __init__(self, start: float = 0) -> None:
        self._zero = monotonic() - start
        self.running = start > 0
        """Until a first frame or a first outage, its zero is open."""

    def now(self) -> float:
        return monotonic() - self._zero

    def wall(self, moment: float) -> datetime:
        return datetime.fromtimestamp(round(time.time() - self.now() + moment, 3), UTC)

    def time_of(self, arrived: float) -> float:
        if not self.running:
            self._zero, self.running = arrived, True
        return arrived - self._zero

    def follow(self, moment: float, arrived: float, step: float) -> None:
        """The frames that come soonest after their time tell the truth; the rest were delayed."""
        self._zero = min(self._zero + DRIFT * step, arrived - moment)


class Remote:
    """`after` is the time that a live source had reached. `start` is where to begin reading."""

    def __init__(
        self, url: Url, settings: Settings, clock: LiveClock, start: float, after: float
    ) -> None:
        self.connection = Connection(url, settings.video, start)
        self._clock, self._patience = clock, settings.video.open_timeout
        self._start, self._end, self._after = start, settings.end or math.inf, after
        self._skipped = 0

    @property
    def dropped(self) -> int:
        return self._skipped + self.connection.dropped

    def shots(self) -> Generator[Shot]:
        with self.connection.opened() as header:
            if header is None or (header.finite and self._after):  # a broadcast that is over
                return
            until, counted = 0.0, 0
            with closing(_Decoder(header)) as decoder:
                for screen, frame, start, until in self._paired(header, decoder):
                    stands_in, counted = self.dropped > counted, self.dropped
                    if start >= self._end:
                        return
                    if until > self._start:
                        shot = screen.shot(frame, max(start, self._start), min(until, self._end))
                        yield replace(shot, stands_in=stands_in)
            if header.finite and not self.connection.stopped:
                if damage := truncation(until, header.promised) or decoder.damage:
                    raise InputError(damage, "damaged")
                check_reached(self._start, until)

    def _paired(
        self, header: Header, decoder: "_Decoder"
    ) -> Iterator[tuple[Screen, VideoFrame, float, float]]:
        """Each frame with its own time and the next one's. A fault comes after the last."""
        frames, step = self._frames(decoder), float(1 / (header.rate or 25))
        timed = _whole(frames, header.offset, step) if header.finite else self._live(frames)
        if not (first := next(timed, None)):
            return
        (current, shown), fault = first, None
        aspect = header.aspect or decoder.context.sample_aspect_ratio
        screen = Screen(current, aspect, header.matrix or display_matrix(current))
        try:
            for frame, moment in timed:
                yield screen, current, shown, moment
                current, shown = frame, moment
        except InputError as error:
            fault = error
        yield screen, current, shown, shown + step
        if fault:
            raise fault

    def _live(self, frames: Frames) -> Iterator[tuple[VideoFrame, float]]:
        timeline, previous, allowed_lag = None, 0.0, math.inf
        for frame, arrival in frames:
            if timeline is None:
                start = max(self._clock.time_of(arrival.at), self._after)
                timeline = Timeline(_stamp(frame), start, spliced=True)
            else:
                elapsed = max(arrival.at - previous, 0.001)
                self._clock.follow(timeline.advance(_stamp(frame), elapsed), arrival.at, elapsed)
            previous = arrival.at
            if monotonic() - arrival.due > allowed_lag:
                self._skipped, allowed_lag = self._skipped + 1, CAUGHT_UP
            else:
                allowed_lag = MOST_LAG
                yield frame, timeline.time

    def _frames(self, decoder: "_Decoder") -> Frames:
        arrival, barren_since = None, math.inf
        for arrival in self.connection.arrivals():
            frames = decoder.decode(arrival.packet)
            barren_since = math.inf if frames else min(barren_since, arrival.at)
            if self.connection.is_live and arrival.at - barren_since > self._patience:
                raise InputError("none of the video that comes can be decoded", "silent")
            yield from ((frame, arrival) for frame in frames)
        if arrival:
            yield from ((frame, arrival) for frame in decoder.rest())


class _Decoder:
    def __init__(self, header: Header) -> None:
        check_size(*header.size)
        self._header = header
        self.context = self._context(header.extradata)
        self.damage: str | None = None

    def decode(self, given: Packet) -> list[VideoFrame]:
        held = []
        if given.extradata:  # the sender has changed its size or its settings
            held, self.context = self.rest(), self._context(given.extradata)
        packet = av.Packet(given.data)
        packet.pts = given.stamp
        return held + self._decoded(packet)

    def rest(self) -> list[VideoFrame]:
        return self._decoded(None)

    def close(self) -> None:
        self.context.flush_buffers()

    def _decoded(self, packet: "av.Packet[Any] | None") -> list[VideoFrame]:
        try:
            return self.context.decode(packet)
        except av.FFmpegError:  # usual on joining a stream between key frames
            self.damage = DAMAGED_PACKETS
            return []

    def _context(self, extradata: bytes | None) -> VideoCodecContext:
        header = self._header
        context = cast(VideoCodecContext, av.CodecContext.create(header.codec, "r"))
        context.extradata = extradata
        context.width, context.height = header.size
        prepare_decoder(context, threaded=header.finite or math.prod(header.size) > ONE_THREAD)
        return context


def _whole(frames: Frames, start: float, step: float) -> Iterator[tuple[VideoFrame, float]]:
    if first := next(frames, None):
        timeline = Timeline(_stamp(first[0]), start, spliced=False)
        yield first[0], start
        yield from ((frame, timeline.advance(_stamp(frame), step)) for frame, _ in frames)


def _stamp(frame: VideoFrame) -> float | None:
    return None if frame.pts is None else frame.pts / 1e6
