"""Video frames as a player shows them: upright, with square pixels, timed from the first."""

import math
import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video import VideoFrame, VideoStream
from av.video.reformatter import VideoReformatter

from pipeline.sources.inputs import Source
from stages.devices.cores import usable_cores
from stages.errors import InputError
from stages.shapes.gears import Size
from stages.shapes.tensors import Array

# FFmpeg would also follow playlists to other files and hosts, and play a text file as video.
CONTAINERS = (
    "mov,matroska,avi,flv,mpegts,mpeg,mpegvideo,asf,ogg,mxf,nut,dv,rm,ivf,obu,"
    "h264,hevc,m4v,mjpeg,yuv4mpegpipe,gif,apng,mp3,wav,flac,aac"
)
# PyAV 18, the last for Python 3.11, refuses tags that are not UTF-8. Later ones lack the option.
ANY_METADATA: dict[str, Any] = (
    {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}
)
LUMA_FIRST = {"gray", "nv12", *(f"yuv{j}{n}p" for j in ("", "j") for n in (420, 422, 444))}
MOST_PIXELS = 8192 * 4608
LONGEST_STEP_BACK = 1.0  # seconds; past it the timestamps have started over


@dataclass(frozen=True, slots=True)
class Shot:
    """One frame, on screen from `time` to `until`."""

    time: float
    until: float
    luma: Array
    frame: VideoFrame
    screen: "Screen"

    def rgb(self) -> Array:
        return self.screen.show(self.frame, "rgb24")


class Screen:
    """The first frame fixes the size, as it does a player's window."""

    def __init__(self, stream: VideoStream, first: VideoFrame) -> None:
        self._turns = round(first.rotation / 90) % 4
        self._size = Size(first.height, round(first.width * (stream.sample_aspect_ratio or 1)))
        self._converters = {"gray": VideoReformatter(), "rgb24": VideoReformatter()}
        _check_size(self._size.width, self._size.height)

    def show(self, frame: VideoFrame, pixels: str) -> Array:
        height, width = self._size
        array: Array
        if pixels == "gray" and frame.format.name in LUMA_FIRST and self._fits(frame):
            plane = frame.planes[0]
            array = np.frombuffer(cast(bytes, plane), np.uint8).reshape(height, -1)[:, :width]
        else:
            array = self._converters[pixels].reformat(frame, width, height, pixels).to_ndarray()
        return np.ascontiguousarray(np.rot90(array, self._turns)) if self._turns else array

    def _fits(self, frame: VideoFrame) -> bool:
        return (frame.height, frame.width) == self._size and frame.planes[0].line_size > 0


def _check_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise InputError(f"{width}x{height} is over the limit for video, which is 8K", "too_large")


@contextmanager
def open_video(source: Source) -> Iterator[tuple[InputContainer, VideoStream]]:
    target = f"file:{source.content}" if isinstance(source.content, Path) else source.open()
    try:
        container = av.open(
            target,
            "r",
            container_options={"format_whitelist": CONTAINERS},
            **ANY_METADATA,
        )
    except av.FFmpegError as error:
        with source.open() as file:
            if file.read(8).endswith(b"ftyp"):
                raise InputError("the video has no index: it is truncated or damaged") from error
        raise InputError("not an image, PDF or video in a known format", "unsupported") from error
    with container:
        moving = (
            s for s in container.streams.video if Disposition.attached_pic not in s.disposition
        )
        stream = next(moving, None)
        if stream is None:
            raise InputError("the file holds no video stream", "unsupported")
        if stream.codec_context is None:
            raise InputError("there is no decoder for the video's codec")
        _check_size(stream.codec_context.width, stream.codec_context.height)
        yield container, stream


def shots(source: Source, start: float = 0, end: float = math.inf) -> Generator[Shot]:
    """What is on screen from `start` to `end`. Damage is raised after all that can be read."""
    for seek in (start > 0, False):
        with open_video(source) as (container, stream):
            decoding = _Decoding(container, stream)
            try:
                timed = decoding.timed(start if seek else None)
                for screen, frame, time, until in timed:
                    if time >= end:
                        break
                    if until > start:
                        luma = screen.show(frame, "gray")
                        yield Shot(max(time, start), min(until, end), luma, frame, screen)
            except _SeekError:
                continue
            finally:
                decoding.drain()
            if decoding.damage:
                raise InputError(decoding.damage, "damaged")
            if until <= start:
                raise InputError(f"the video ends at {until:.1f} s, before `start`", "outside")
            return


class _SeekError(Exception):
    """The container cannot seek, or overshot."""


class _Decoding:
    def __init__(self, container: InputContainer, stream: VideoStream) -> None:
        self._container = container
        self._stream = stream
        self._step = float(1 / (stream.guessed_rate or stream.average_rate or 25))
        self.damage: str | None = None
        stream.codec_context.thread_type = "AUTO"
        # FFmpeg's own rule, but for the cores that a container really has.
        stream.codec_context.thread_count = min(usable_cores() + 1, 16)

    def timed(self, seek_to: float | None) -> Iterator[tuple[Screen, VideoFrame, float, float]]:
        """Each frame with its own time and the next one's."""
        frames = self._frames()
        current = next(frames, None)
        if current is None:
            raise InputError("no frame of the video can be decoded")
        screen, origin, time = Screen(self._stream, current), self._stamp(current) or 0.0, 0.0
        if seek_to is not None:
            frames, current, time = self._seek(origin, seek_to)
        for frame in frames:
            stamp = self._stamp(frame)
            if stamp is not None and stamp - origin < time - LONGEST_STEP_BACK:
                origin = stamp - time - self._step
            following = time + self._step if stamp is None else max(stamp - origin, time)
            yield screen, current, round(time, 6), round(following, 6)
            current, time = frame, following
        until = time + (float(current.duration * (self._stream.time_base or 0)) or self._step)
        self._check_length(origin, until)
        yield screen, current, round(time, 6), round(until, 6)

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
                    self.damage = "some of the video's packets are damaged, and were skipped"
                    continue
                if packet.is_corrupt or any(frame.is_corrupt for frame in frames):
                    self.damage = "some of the video's frames are damaged"
                yield from frames
        except av.FFmpegError as error:
            self.damage = f"the video breaks off: {error.strerror}"

    def _check_length(self, origin: float, decoded: float) -> None:
        stream = self._stream
        if stream.frames:
            promised = float((stream.duration or 0) * (stream.time_base or 0))
        elif tag := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
            promised = 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3]) - origin  # Matroska
        else:
            return  # any other length is only an estimate
        if decoded < promised - 1:
            self.damage = f"the video is truncated: it ends at {decoded:.1f} s of {promised:.1f} s"
