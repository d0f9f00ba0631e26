"""The frames of one connection. A live one skips to the present whenever it falls behind."""

import math
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from datetime import UTC, datetime
from time import monotonic
from typing import Any, NamedTuple, TypeAlias, cast

import av
from av.video import VideoFrame
from av.video.codeccontext import VideoCodecContext

from streamocr.pipeline.config.options import ReadOptions
from streamocr.pipeline.sources.decoding import (
    DAMAGED_PACKETS,
    Timed,
    Timeline,
    Video,
    prepare_decoder,
)
from streamocr.pipeline.sources.frames import Display, check_size
from streamocr.pipeline.sources.network.connection import MOST_LAG, Arrival, Connection
from streamocr.pipeline.sources.network.relay import Header, display_matrix
from streamocr.pipeline.sources.network.urls import Url
from streamocr.stages.errors import InputError

CAUGHT_UP = 0.2  # seconds of lag
DRIFT = 0.01  # the most by which a camera's clock is taken to run slow
# Seconds by which a frame may arrive after its time, and then be later still without a gap.
# HLS may be a segment later.
MOST_DELAY, LONGEST_STALL = 0.7, 0.5
RUSH = 0.2  # seconds after a stall, in which frames that were held up come
PAUSE = 4  # times the interval before it; some cameras send a frame every few seconds
ONE_THREAD = 1920 * 1088  # pixels; each further thread would hold a frame back

Arrived: TypeAlias = tuple[VideoFrame, Arrival]


class Placed(NamedTuple):
    frame: VideoFrame
    time: float
    due: float


class Missed(NamedTuple):
    start: float
    end: float
    reason: str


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


class RemoteVideo(Video):
    """`after` is the time that a live source had reached."""

    def __init__(
        self, url: Url, options: ReadOptions, clock: LiveClock, start: float, after: float
    ) -> None:
        super().__init__(start, options.end or math.inf)
        self.connection = Connection(url, options.video, start)
        self._clock, self._patience, self._after = clock, options.video.open_timeout, after
        self._skipped = 0
        self.missed = deque[Missed]()
        """Filled on the decoder's thread, for another to take from."""

    @property
    def dropped(self) -> int:
        return self._skipped + self.connection.dropped

    def stop(self) -> None:
        super().stop()
        self.connection.stop()

    def _timed(self) -> Generator[Timed]:
        with self.connection.opened() as header:
            if header is None or (header.finite and self._after):  # a broadcast that is over
                self.stopped = True
                return
            check_size(*header.size)
            self.live, self._promised = not header.finite, header.promised
            self._step = float(1 / (header.rate or 25))
            with closing(self._decoded(header)) as frames:
                if self.live:
                    yield from self._keeping_up(self._by_arrival(frames, header))
                elif first := next(frames, None):
                    rest = (frame for frame, _ in frames)
                    yield from self._by_stamps(first[0], header.offset, rest, spliced=False)

    def _by_arrival(self, frames: Iterator[Arrived], header: Header) -> Iterator[Placed]:
        """Timestamps space the frames, as long as they keep pace with the arrivals."""
        if not (first := next(frames, None)):
            return
        frame, arrival = first
        start = max(self._clock.time_of(arrival.at), self._after)
        timeline = Timeline(self._stamp(frame), start, spliced=True)
        yield Placed(frame, start, arrival.due)
        previous = arrival.at
        for frame, arrival in frames:
            elapsed, previous, stamp = (
                max(arrival.at - previous, 0.001),
                arrival.at,
                self._stamp(frame),
            )
            moment = timeline.advance(stamp, elapsed if stamp is None else self._step)
            self._clock.follow(moment, arrival.at, elapsed)
            allowed = MOST_DELAY + self.connection.longest_rush * header.segmented
            excess = self._clock.time_of(arrival.at) - moment - allowed
            if excess > 0:  # no time is missing if the frames were only held up on their way
                excess -= self.connection.backlog(arrival, RUSH * (excess > LONGEST_STALL))
            timeline.skip(excess + MOST_DELAY if excess > LONGEST_STALL else max(excess, 0))
            yield Placed(frame, timeline.time, arrival.due)

    def _keeping_up(self, frames: Iterator[Placed]) -> Iterator[Timed]:
        allowed_lag, shown, usual, dropped = math.inf, math.inf, math.inf, 0
        for frame, moment, due in frames:
            self.lag = monotonic() - due
            if self.lag > allowed_lag:
                self._skipped, allowed_lag = self._skipped + 1, CAUGHT_UP
                continue
            step = moment - shown
            # The connection drops packets before those in the decoder have come out.
            if self.dropped > dropped and step > 2 * self._step:
                self.missed.append(Missed(shown + self._step, moment, "behind"))
                dropped = self.dropped
            elif step > max(MOST_DELAY + LONGEST_STALL, PAUSE * usual):
                self.missed.append(Missed(shown + usual, moment, "silent"))
            allowed_lag, shown, usual = MOST_LAG, moment, abs(step)
            yield frame, moment

    def _decoded(self, header: Header) -> Generator[Arrived]:
        decoder, arrival, barren_since = _decoder(header, header.extradata), None, math.inf

        def decode(packet: "av.Packet[Any] | None") -> list[VideoFrame]:
            try:
                frames = decoder.decode(packet)
            except av.FFmpegError:  # usual on joining a stream between key frames
                self._damage = DAMAGED_PACKETS
                return []
            if frames and not self._display:
                aspect = header.aspect or decoder.sample_aspect_ratio
                matrix = header.matrix or display_matrix(frames[0])
                self._display = Display(frames[0], aspect, matrix)
            return frames

        try:
            for arrival in self.connection.arrivals():
                frames, packet = [], av.Packet(arrival.packet.data)
                packet.pts = arrival.packet.stamp
                if changed := arrival.packet.extradata:  # the sender's size or settings
                    frames, decoder = decode(None), _decoder(header, changed)
                frames += decode(packet)
                barren_since = math.inf if frames else min(barren_since, arrival.at)
                if self.live and arrival.at - barren_since > self._patience:
                    raise InputError("none of the video that comes can be decoded", "silent")
                yield from ((frame, arrival) for frame in frames)
            if arrival:
                yield from ((frame, arrival) for frame in decode(None))
        finally:
            decoder.flush_buffers()


def _decoder(header: Header, extradata: bytes | None) -> VideoCodecContext:
    decoder = cast(VideoCodecContext, av.CodecContext.create(header.codec, "r"))
    decoder.extradata = extradata
    decoder.width, decoder.height = header.size
    prepare_decoder(decoder, threaded=header.finite or math.prod(header.size) > ONE_THREAD)
    return decoder
