"""The frames of a video file, and what is wrong with it."""

import errno
import math
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video import VideoFrame, VideoStream

from streamocr.pipeline.sources.decoding import (
    DAMAGED_PACKETS,
    PIXEL_LIMIT,
    Timed,
    Video,
    prepare_decoder,
)
from streamocr.pipeline.sources.frames import (
    Display,
    check_size,
)
from streamocr.pipeline.sources.images import JPEG_START
from streamocr.pipeline.sources.inputs import Source
from streamocr.pipeline.sources.network.relay import as_fraction, display_matrix, promised_length
from streamocr.stages.errors import InputError, host_fault

# FFmpeg would also follow playlists to other files and hosts, and play a text file as video.
CONTAINERS = (
    "mov,matroska,avi,flv,mpegts,mpeg,mpegvideo,asf,ogg,mxf,nut,wtv,dv,rm,ivf,obu,"
    "h264,hevc,m4v,mjpeg,yuv4mpegpipe,gif,apng,mp3,wav,flac,aac"
)
ROOM_TO_DECODE, READ_AHEAD = 1 << 28, 1 << 22  # bytes
SPLICED = ("mpegts", "mpeg")
# PyAV 18, the last for Python 3.11, refuses tags that are not UTF-8. Later ones lack the option.
ANY_METADATA: dict[str, Any] = (
    {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}
)


@contextmanager
def open_video(source: Source) -> Iterator[tuple[InputContainer, VideoStream]]:
    with _open_container(source, PIXEL_LIMIT) as container:
        moving = (
            s for s in container.streams.video if Disposition.attached_pic not in s.disposition
        )
        stream = min(moving, key=_is_cover, default=None)
        if stream is None:
            raise InputError("the file holds no video stream", "unsupported")
        if stream.codec_context is None:
            raise InputError("there is no decoder for the video's codec")
        check_size(stream.codec_context.width, stream.codec_context.height)
        yield container, stream


def _open_container(source: Source, decoding: dict[str, str]) -> InputContainer:
    """Opening decodes a frame or two, with these options."""
    with source.open() as file:
        head = file.read(8)
    try:
        container: InputContainer = av.open(
            f"file:{source.content}" if isinstance(source.content, Path) else source.open(),
            "r",
            format="mjpeg" if head.startswith(JPEG_START) else None,
            container_options={"format_whitelist": CONTAINERS},
            options=decoding,
            **ANY_METADATA,
        )
    except av.FFmpegError as error:
        _check_host(source, error, 0)
        if head.endswith(b"ftyp"):
            raise InputError("the video has no index: it is truncated or damaged") from None
        raise InputError("not an image, PDF or video in a known format", "unsupported") from None
    return container


def _check_host(source: Source, error: av.FFmpegError, position: int) -> None:
    """Raises if the host is at fault. FFmpeg gives some numbers for damaged files too."""
    if error.errno in (errno.EIO, errno.ENOMEM, errno.EAGAIN):
        np.empty(ROOM_TO_DECODE, np.uint8)
        with source.open() as file:
            file.seek(position)
            file.read(READ_AHEAD)
    elif fault := host_fault(error):
        raise fault


def _is_cover(stream: VideoStream) -> bool:
    """Not every program marks one. A stream with no decoder is no better."""
    context = stream.codec_context
    return context is None or (context.name in ("png", "mjpeg", "bmp") and stream.frames <= 1)


def length_of(source: Source) -> float | None:
    """Seconds, as the container states or estimates them."""
    with open_video(source) as (container, stream):
        if not stream.codec_context.width:  # as it is when the decoder has refused the size
            with _open_container(source, {"skip_frame": "all"}) as undecoded:
                for each in undecoded.streams.video:
                    check_size(each.width, each.height)
        return (container.duration or 0) / av.time_base or None


class VideoFile(Video):
    def __init__(self, source: Source, start: float = 0, end: float = math.inf) -> None:
        super().__init__(start, end)
        self._source = source

    def _timed(self) -> Generator[Timed]:
        for seek in (self.start > 0, False):  # where seeking fails, it is read from its beginning
            with open_video(self._source) as (self._container, self._stream):
                prepare_decoder(self._stream.codec_context, threaded=True)
                try:
                    if (timed := self._from_start(seek)) is not None:
                        yield from timed
                        return
                finally:  # the decoder's threads can hang if it is freed in mid-stream
                    self._stream.codec_context.flush_buffers()

    def _from_start(self, seek: bool) -> Iterable[Timed] | None:
        stream, frames = self._stream, self._decoded()
        self._tick, self._damage = as_fraction(stream.time_base) or Fraction(), None
        self._step = float(1 / (stream.guessed_rate or stream.average_rate or 25))
        if (first := next(frames, None)) is None:
            return ()
        self._display = Display(first, stream.sample_aspect_ratio, display_matrix(first))
        origin = self._stamp(first) or 0.0
        # A recording may begin between key frames, with what cannot be shown.
        unseen = origin - float((stream.start_time or 0) * self._tick)
        self._promised = promised_length(stream) - max(unseen, 0)
        if spliced := self._container.format.name in SPLICED:
            self._damage = None
        if not seek:
            return self._by_stamps(first, 0.0, frames, spliced=spliced)
        with suppress(av.FFmpegError):
            self._container.seek(int((origin + self.start) / (self._tick or 1)), stream=stream)
            first = next(frames := self._decoded(), None)
            stamp = self._stamp(first) if first else None
            if first and stamp is not None and 0 <= stamp - origin <= self.start + 1e-6:
                return self._by_stamps(first, stamp - origin, frames, spliced=spliced)
        return None

    def _stamp(self, frame: VideoFrame) -> float | None:
        # AVI stores no presentation times; those that FFmpeg makes up come out of order.
        ticks = frame.dts if self._container.format.name == "avi" else frame.pts
        return None if ticks is None else float(ticks * self._tick)

    def _decoded(self) -> Iterator[VideoFrame]:
        position = 0
        try:
            for packet in self._container.demux(self._stream):
                position = packet.pos or position
                try:
                    frames = self._stream.decode(packet)
                except av.FFmpegError as error:
                    _check_host(self._source, error, position)
                    self._damage = DAMAGED_PACKETS
                    continue
                if packet.is_corrupt or any(frame.is_corrupt for frame in frames):
                    self._damage = "some of the video's frames are damaged"
                yield from frames
        except av.FFmpegError as error:
            _check_host(self._source, error, position)
            self._damage = f"the video breaks off: {error.strerror}"
            with suppress(av.FFmpegError):
                yield from self._stream.decode(None)
