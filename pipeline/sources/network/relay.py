"""A program that holds one network connection, and passes its video packets on undecoded.

FFmpeg cannot be interrupted from Python, and its messages quote passwords. In a process of its own
it can be stopped at once and is never heard. It imports little but PyAV, so that it starts quickly.

It reads a request from standard input, and ends when that closes. It writes a header, any number of
packets, and last a fault or None. All are pickled as plain values.
"""

import os
import pickle
import re
import ssl
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple, TypeAlias

import av
from av.container import InputContainer
from av.video import VideoFrame, VideoStream


class Request(NamedTuple):
    url: str
    options: dict[str, Any]
    """For `av.open`."""
    start: float
    """Where to seek to, if the video has an end."""
    is_file: bool


class Header(NamedTuple):
    codec: str
    extradata: bytes | None
    size: tuple[int, int]
    aspect: Fraction | None
    matrix: bytes | None
    rate: Fraction | None
    finite: bool
    seconds: float | None
    promised: float
    segmented: bool
    offset: float
    """How far into the video the seek has landed."""


class IncompleteError(Exception):
    """The video has come to its end, but not all of it."""


class Packet(NamedTuple):
    data: bytes
    stamp: int | None
    """Microseconds."""
    key: bool
    extradata: bytes
    """New settings for the decoder, if any."""


Opened: TypeAlias = "tuple[InputContainer, VideoStream, Iterator[av.Packet[Any]]]"

STATUSES = {401: "HTTPUnauthorizedError", 403: "HTTPForbiddenError", 404: "HTTPNotFoundError"}

_helpers: list[subprocess.Popen[bytes]] = []


def main() -> None:
    request = Request(*pickle.load(sys.stdin.buffer))
    threading.Thread(target=_leave_with_parent, daemon=True).start()
    try:
        with _authorities() as trusted:
            request.options["container_options"] |= trusted
            for message in _messages(request):
                _send(tuple(message))
        _send(None)
    except av.FFmpegError as error:
        _send({"kind": type(error).__name__, "text": error.strerror})
    except Exception as error:  # such as that of an HLS request, whose own text may quote the URL
        cause = getattr(error, "reason", error)
        kind = STATUSES.get(getattr(error, "code", 0), type(cause).__name__)
        _send({"kind": kind, "text": getattr(cause, "strerror", None) or type(error).__name__})
    finally:
        _leave()


@contextmanager
def _authorities() -> Iterator[dict[str, str]]:
    """FFmpeg takes one file, where Python has a file, a folder or both."""
    paths = ssl.get_default_verify_paths()
    trusted = {"ca_file": paths.cafile} if paths.cafile else {}
    with ExitStack() as stack:
        with suppress(OSError):  # with no folder to write to, the file must do
            if paths.capath and sys.platform == "linux":
                bundle = stack.enter_context(TemporaryFile(buffering=0))
                files = Path(paths.cafile or os.devnull), *Path(paths.capath).glob("????????.[0-9]")
                bundle.write(b"\n".join(it.read_bytes() for it in files if it.exists()))
                trusted = {"ca_file": f"/proc/self/fd/{bundle.fileno()}"}
        yield trusted


def _messages(request: Request) -> Iterator[Header | Packet]:
    container, stream, packets = _open(request)
    first = next(packets)
    header = _header(container, stream, first, is_web=request.url.startswith("http"))
    indexed = header.finite and container.format.name.startswith(("mov", "matroska"))
    if indexed and request.start and first.pts is not None and stream.time_base:
        with suppress(av.FFmpegError):
            origin = first.pts
            container.seek(origin + int(request.start / stream.time_base), stream=stream)
            first = next(packets, first)
            header = header._replace(offset=float(((first.pts or 0) - origin) * stream.time_base))
    yield header
    made_up = container.format.name in ("mpjpeg", "avi")
    for packet in chain([first], packets):
        stamp = (
            None if made_up or packet.pts is None else int(packet.pts * packet.time_base * 10**6)
        )
        changed = packet.has_sidedata("new_extradata")
        extradata = bytes(packet.get_sidedata("new_extradata")) if changed else b""
        yield Packet(bytes(packet), stamp, packet.is_keyframe, extradata)


def _open(request: Request) -> Opened:
    if request.url.startswith("srt:"):
        return _demuxed(_through_ffmpeg(request.url), request.options)
    if request.url.startswith("http") and ".m3u8" in request.url:  # its token may work only once
        with suppress(av.error.InvalidDataError):
            return _as_hls(request)
    try:
        return _demuxed(request.url, request.options)
    except av.FFmpegError as error:
        is_final = isinstance(error, av.error.HTTPError | TimeoutError)
        if is_final or not request.url.startswith("http"):
            raise
        if isinstance(error, av.error.ArgumentError):  # a format that is not on the list
            return _as_hls(request)
        if not (file := _downloaded(request)):
            raise
    return _demuxed(file, request.options)


def _as_hls(request: Request) -> Opened:
    from streamocr.pipeline.sources.network.hls import Fetcher

    options = request.options["container_options"]
    own = {"http_persistent": "0", "http_multiple": "0"}
    own["format_whitelist"] = f"{options['format_whitelist']},hls"
    fetcher = Fetcher(options)
    fetching = {"format": "hls", "io_open": fetcher.open, "container_options": options | own}
    try:
        container, stream, packets = _demuxed(request.url, request.options | fetching)
    except av.FFmpegError as error:
        raise fetcher.lost or error from None

    def checked() -> "Iterator[av.Packet[Any]]":
        yield from packets
        if fetcher.lost and container.duration:  # in a live one, the hole is a gap
            raise IncompleteError

    return container, stream, checked()


def _downloaded(request: Request) -> IO[bytes] | None:
    """An MP4's index may come last, from a server that cannot go back."""
    file = TemporaryFile()  # noqa: SIM115  # it goes with the process
    options = request.options["container_options"] | {"format_whitelist": "data"}
    with av.open(request.url, "r", format="data", container_options=options) as download:
        chunks = map(bytes, download.demux())
        head = next(chunks, b"")
        if not request.is_file and not ((download.size or 0) > 0 and head[4:8] == b"ftyp"):
            return None
        file.writelines(chain([head], chunks))
    file.seek(0)
    return file


def _demuxed(source: Any, options: dict[str, Any]) -> Opened:
    """There is at least one packet."""
    container = av.open(source, "r", **options)
    stream = container.streams.best("video")
    if not isinstance(stream, VideoStream) or stream.codec_context is None:
        raise av.error.DecoderNotFoundError(0, "it holds no video that can be decoded")
    for other in container.streams:
        if other is not stream:  # or HLS fetches every rendition
            other.discard = av.stream.Discard.all
    packets = (packet for packet in container.demux(stream) if packet.size)
    if (first := next(packets, None)) is None:
        raise av.error.EOFError(0, "it closed without sending any video")
    return container, stream, chain([first], packets)


def _header(
    container: InputContainer, stream: VideoStream, first: "av.Packet[Any]", *, is_web: bool
) -> Header:
    context, matrix = stream.codec_context, None
    extradata = context.extradata
    with suppress(av.FFmpegError):  # only a decoded frame tells the container's rotation
        matrix = next(map(display_matrix, context.decode(first) + context.decode()), None)
    seconds = (container.duration or 0) / av.time_base
    sized = is_web and container.format.name != "hls" and (container.size or 0) > 0
    return Header(
        codec=context.name,
        extradata=extradata,
        size=(context.width, context.height),
        aspect=as_fraction(stream.sample_aspect_ratio),
        matrix=matrix,
        rate=as_fraction(stream.guessed_rate),
        finite=is_web and (seconds > 0 or sized),
        seconds=seconds or None,
        promised=promised_length(stream),
        segmented=container.format.name == "hls",
        offset=0.0,
    )


def display_matrix(frame: VideoFrame) -> bytes | None:
    """How a player turns or mirrors it."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    return None if matrix is None else bytes(matrix)


def promised_length(stream: VideoStream) -> float:
    """Seconds that the container vouches for, or 0 where it only estimates."""
    if stream.frames:
        return float((stream.duration or 0) * (stream.time_base or 0))
    if tag := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
        start = float((stream.start_time or 0) * (stream.time_base or 0))
        return 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3]) - start  # Matroska
    return 0.0


def as_fraction(ratio: Any) -> Fraction | None:
    return Fraction(ratio.numerator, ratio.denominator) if ratio else None


def _through_ffmpeg(url: str) -> Any:
    """PyAV's own FFmpeg lacks SRT. The URL goes in a script, where `ps` does not show it."""
    command = (
        "ffmpeg -nostdin -f concat -safe 0 -protocol_whitelist pipe,fd,srt -analyzeduration 500000"
        " -i pipe:0 -map 0:v:0 -c copy -f mpegts -flush_packets 1 -omit_video_pes_length 0 pipe:1"
    )
    helper = subprocess.Popen(command.split(), 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    _helpers.append(helper)
    assert helper.stdin
    quoted = url.replace("'", r"'\''").replace("\n", "").replace("\r", "")
    with helper.stdin as script:
        script.write(f"file '{quoted}'\noption analyzeduration 500000\n".encode())
    return helper.stdout


def _send(message: object) -> None:
    pickle.dump(message, sys.stdout.buffer)
    sys.stdout.buffer.flush()


def _leave_with_parent() -> None:
    sys.stdin.buffer.read()
    _leave()


def _leave() -> None:
    for helper in _helpers:
        helper.kill()
        helper.wait()
    os._exit(0)


if __name__ == "__main__":
    main()
