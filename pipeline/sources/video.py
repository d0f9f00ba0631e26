"""The frames of a video file, and what is wrong with it."""

import math
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video import VideoFrame, VideoStream
from av.video.codeccontext import VideoCodecContext

from pipeline.sources.images import JPEG_START
from pipeline.sources.inputs import Source
from pipeline.sources.relay import display_matrix, promised_length
from pipeline.sources.shots import LONGEST_STEP, MOST_PIXELS, Screen, Shot, Timeline, check_size
from stages.devices.cores import usable_cores
from stages.errors import InputError

# FFmpeg would also follow playlists to other files and hosts, and play a text file as video.
CONTAINERS = (
    "mov,matroska,avi,flv,mpegts,mpeg,mpegvideo,asf,ogg,mxf,nut,wtv,dv,rm,ivf,obu,"
    "h264,hevc,m4v,mjpeg,yuv4mpegpipe,gif,apng,mp3,wav,flac,aac"
)
PIXEL_LIMIT = {"max_pixels": str(2 * MOST_PIXELS)}  # for a stream that outgrows its header
DAMAGED_PACKETS = "some of the video's packets are damaged, and were skipped"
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
        if head.endswith(b"ftyp"):
            raise InputError("the video has no index: it is truncated or damaged") from error
        raise InputError("not an image, PDF or video in a known format", "unsupported") from error
    return container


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


def prepare_decoder(decoder: VideoCodecContext, *, threaded: bool) -> None:
    decoder.options = dict(PIXEL_LIMIT)
    decoder.thread_type = "AUTO"
    # FFmpeg's own rule, but for the cores that a container really has.
    decoder.thread_count = min(usable_cores() + 1, 16) if threaded else 1


def shots(
    source: Source, start: float = 0, end: float = math.inf, stopped: Callable[[], bool] = bool
) -> Generator[Shot]:
    """What is on screen from `start` to `end`. Damage is raised after all that can be read."""
    for seek in (start > 0, False):
        with open_video(source) as (container, stream):
            decoding = _Decoding(container, stream)
            try:
                timed = decoding.timed(start if seek else None)
                for screen, frame, time, until in timed:
                    if stopped():
                        return
                    if time >= end:
                        break
                    if until > start:
                        yield screen.shot(frame, max(time, start), min(until, end))
            except _SeekError:
                continue
            finally:
                decoding.drain()
            if decoding.damage:
                raise InputError(decoding.damage, "damaged")
            check_reached(start, until)
            return


class _SeekError(Exception):
    """The container cannot seek, or overshot."""


class _Decoding:
    def __init__(self, container: InputContainer, stream: VideoStream) -> None:
        self._container = container
        self._stream = stream
        self._step = float(1 / (stream.guessed_rate or stream.average_rate or 25))
        self.damage: str | None = None
        prepare_decoder(stream.codec_context, threaded=True)

    def timed(self, seek_to: float | None) -> Iterator[tuple[Screen, VideoFrame, float, float]]:
        """Each frame with its own time and the next one's."""
        frames = self._frames()
        current = next(frames, None)
        if current is None:
            raise InputError("no frame of the video can be decoded")
        screen = Screen(current, self._stream.sample_aspect_ratio, display_matrix(current))
        time, origin = 0.0, self._stamp(current) or 0.0
        # A recording may begin between key frames, with what cannot be shown.
        unseen = origin - float((self._stream.start_time or 0) * (self._stream.time_base or 0))
        spliced = self._container.format.name in ("mpegts", "mpeg")
        if spliced:
            self.damage = None
        if seek_to is not None:
            frames, current, time = self._seek(origin, seek_to)
        timeline = Timeline(self._stamp(current), time, spliced=spliced)
        for frame in frames:
            following = round(timeline.advance(self._stamp(frame), self._step), 6)
            yield screen, current, time, following
            current, time = frame, following
        length = float(current.duration * (self._stream.time_base or 0))
        until = time + (length if 0 < length < LONGEST_STEP else self._step)
        promised = promised_length(self._stream) - max(unseen, 0)
        self.damage = truncation(until, promised) or self.damage
        yield screen, current, time, round(until, 6)

    def drain(self) -> None:
        """Stops the decoder's threads, which can hang if it is freed in mid-stream."""
        self._stream.codec_context.flush_buffers()

    def _stamp(self, frame: VideoFrame) -> float | None:
        # AVI stores no presentation times; those that FFmpeg makes up come out of order.
        ticks = frame.dts if self._container.format.name == "avi" else frame.pts
        return None if ticks is None else float(ticks * (self._stream.time_base or 0))

    def _seek(self, origin: float, target: float) -> tuple[Iterator[VideoFrame], VideoFrame, float]:
        with suppress(av.FFmpegError):
            ticks = int((origin + target) / (self._stream.time_base or 1))
            self._container.seek(ticks, stream=self._stream)
            frames = self._frames()
            frame = next(frames, None)
            stamp = None if frame is None else self._stamp(frame)
            if frame is not None and stamp is not None and 0 <= stamp - origin <= target + 1e-6:
                return frames, frame, stamp - origin
        raise _SeekError

    def _frames(self) -> Iterator[VideoFrame]:
        try:
            for packet in self._container.demux(self._stream):
                try:
                    frames = self._stream.decode(packet)
                except av.FFmpegError:
                    self.damage = DAMAGED_PACKETS
                    continue
                if packet.is_corrupt or any(frame.is_corrupt for frame in frames):
                    self.damage = "some of the video's frames are damaged"
                yield from frames
        except av.FFmpegError as error:
            self.damage = f"the video breaks off: {error.strerror}"
            with suppress(av.FFmpegError):
                yield from self._stream.decode(None)


def truncation(decoded: float, promised: float) -> str | None:
    if decoded < promised - 1:
        return f"the video is truncated: it ends at {decoded:.1f} s of {promised:.1f} s"
    return None


def check_reached(start: float, length: float) -> None:
    if length <= start:
        raise InputError(f"the video ends at {length:.1f} s, before `start`", "outside")
