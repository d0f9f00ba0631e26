"""The frames of one connection. A live one skips to the present whenever it falls behind."""

import math
import time
from collections.abc import Generator, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from fractions import Fraction
from time import monotonic
from typing import Any, cast

import av
from av.video import VideoFrame
from av.video.codeccontext import VideoCodecContext

from pipeline.settings import Settings
from pipeline.sources.connection import MOST_LAG, Arrival, Connection
from pipeline.sources.relay import Header, display_matrix
from pipeline.sources.shots import Screen, Shot, Timeline, check_size
from pipeline.sources.urls import Url
from pipeline.sources.video import DAMAGED_PACKETS, check_reached, prepare_decoder, truncation
from stages.errors import InputError

CAUGHT_UP = 0.2  # seconds of lag
DRIFT = 0.01  # the most by which a camera's clock is taken to run slow
ONE_THREAD = 1920 * 1088  # pixels; each further thread would hold a frame back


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
        self._damage: str | None = None

    @property
    def dropped(self) -> int:
        return self._skipped + self.connection.dropped

    def shots(self) -> Generator[Shot]:
        with self.connection.opened() as header:
            if header is None or (header.finite and self._after):  # a broadcast that is over
                return
            decoder, until, counted = _decoder_for(header), 0.0, 0
            try:
                for screen, frame, start, until in self._timed(header, decoder):
                    stands_in, counted = self.dropped > counted, self.dropped
                    if start >= self._end:
                        return
                    if until > self._start:
                        shot = screen.shot(frame, max(start, self._start), min(until, self._end))
                        yield replace(shot, stands_in=stands_in)
            finally:
                decoder.flush_buffers()
            if header.finite and not self.connection.stopped:
                if damage := truncation(until, header.promised) or self._damage:
                    raise InputError(damage, "damaged")
                check_reached(self._start, until)

    def _timed(
        self, header: Header, decoder: VideoCodecContext
    ) -> Iterator[tuple[Screen, VideoFrame, float, float]]:
        frames, step = self._frames(decoder), float(1 / (header.rate or 25))
        if not (first := next(frames, None)):
            return
        current, previous = first
        aspect = header.aspect or decoder.sample_aspect_ratio
        screen = Screen(current, aspect, header.matrix or display_matrix(current))
        live, lag = not header.finite, MOST_LAG
        shown = max(self._clock.time_of(previous.at), self._after) if live else header.offset
        timeline, failure = Timeline(_stamp(current), shown, spliced=live), None
        try:
            for frame, arrival in frames:
                elapsed, previous = max(arrival.at - previous.at, 0.001), arrival
                moment = timeline.advance(_stamp(frame), elapsed if live else step)
                if live:
                    self._clock.follow(moment, arrival.at, elapsed)
                    if monotonic() - arrival.due > lag:
                        self._skipped, lag = self._skipped + 1, CAUGHT_UP
                        continue
                yield screen, current, shown, moment
                current, shown, lag = frame, moment, MOST_LAG
        except InputError as error:
            failure = error
        yield screen, current, shown, shown + step
        if failure:
            raise failure

    def _frames(self, decoder: VideoCodecContext) -> Iterator[tuple[VideoFrame, Arrival]]:
        arrival, barren_since = None, math.inf
        for arrival in self.connection.arrivals():
            packet = av.Packet(arrival.packet.data)
            packet.pts, packet.time_base = arrival.packet.stamp, Fraction(1, 10**6)
            frames = self._decoded(decoder, packet)
            barren_since = math.inf if frames else min(barren_since, arrival.at)
            if self.connection.is_live and arrival.at - barren_since > self._patience:
                raise InputError("none of the video that comes can be decoded", "silent")
            yield from ((frame, arrival) for frame in frames)
        if arrival:
            yield from ((frame, arrival) for frame in self._decoded(decoder, None))

    def _decoded(
        self, decoder: VideoCodecContext, packet: "av.Packet[Any] | None"
    ) -> list[VideoFrame]:
        try:
            return decoder.decode(packet)
        except av.FFmpegError:  # usual on joining a stream between key frames
            self._damage = DAMAGED_PACKETS
            return []


def _decoder_for(header: Header) -> VideoCodecContext:
    check_size(*header.size)
    decoder = cast(VideoCodecContext, av.CodecContext.create(header.codec, "r"))
    decoder.extradata = header.extradata
    decoder.width, decoder.height = header.size
    prepare_decoder(decoder, threaded=header.finite or math.prod(header.size) > ONE_THREAD)
    return decoder


def _stamp(frame: VideoFrame) -> float | None:
    return None if frame.pts is None else frame.pts / 1e6
