"""One connection to a URL: its relay process, its deadlines, and the packets that wait."""

import math
import pickle
import re
import shutil
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from time import monotonic
from typing import IO, Any, NamedTuple

from streamocr.pipeline.config.sources import VideoSettings
from streamocr.pipeline.sources.decoding import LONGEST_SPLICED_STEP
from streamocr.pipeline.sources.network import relay
from streamocr.pipeline.sources.network.urls import SCHEMES, Url
from streamocr.pipeline.sources.video import ANY_METADATA, CONTAINERS
from streamocr.stages.devices.processes import spawn
from streamocr.stages.errors import InputError

MOST_WAITING = 32_000_000  # bytes
MOST_LAG = 1.0  # seconds
# HLS comes a segment at a time. Its packets fall due this much faster than they play.
HASTE = 0.9

# Neither `file` nor any other way to this machine is here, whatever a playlist asks for.
PROTOCOLS = "tcp,udp,tls,rtp,rtmp,rtmps,http,https,httpproxy,crypto"
FORMATS = f"{CONTAINERS},rtsp,mpjpeg,live_flv,ac3,eac3,webvtt"  # the relay adds HLS
UNTRUSTED = "its certificate is not trusted (see video.verify_tls)"
FAULTS = {
    "SSLCertVerificationError": (f"cannot connect: {UNTRUSTED}", "unreachable"),
    "HTTPUnauthorizedError": ("the user name, password or token was refused", "unauthorized"),
    "HTTPForbiddenError": ("access was refused", "unauthorized"),
    "HTTPNotFoundError": ("the server has nothing at that path", "not_found"),
    "DecoderNotFoundError": ("it holds no video that can be decoded", "unsupported"),
    "InvalidDataError": ("it sends no video in a known format", "unsupported"),
    "ArgumentError": ("the address is wrong, or holds no video in a known format", "unsupported"),
}


class Arrival(NamedTuple):
    packet: relay.Packet
    at: float
    due: float
    """When a player would show it. Both are on the monotonic clock."""


def check_usable(url: Url) -> None:
    if url.scheme not in SCHEMES:
        raise InputError(f"a URL must start with one of {', '.join(SCHEMES)}", "unsupported")
    if url.scheme == "srt" and not shutil.which("ffmpeg"):
        raise InputError("SRT needs the ffmpeg program, which is not on PATH", "unsupported")


class Connection:
    """`opened` and `arrivals` block, and raise `InputError`. `stop` ends them from any thread."""

    def __init__(self, url: Url, settings: VideoSettings, start: float) -> None:
        self._request = relay.Request(
            url.secret, _options(url, settings), start, is_file=not url.may_be_live
        )
        self._url, self._settings = url, settings
        self._changed = threading.Condition()
        self._waiting = deque[Arrival]()
        self._bytes = 0
        self._due = self._latest = 0.0
        self._fault: dict[str, str] | None = None
        self._ended = self.stopped = False
        self.header: relay.Header | None = None
        self.dropped = 0
        self.longest_rush = 0.0
        """The most seconds of video that have come at once."""

    @contextmanager
    def opened(self) -> Iterator[relay.Header | None]:
        """None means that it was stopped."""
        process = spawn(
            [sys.executable, "-P", relay.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is for us, and no outage
        )
        assert process.stdin
        receiver = threading.Thread(
            target=self._receive, args=[process.stdout], name="streamocr-receive", daemon=True
        )
        receiver.start()
        try:
            with suppress(BrokenPipeError):  # the receiver sees it end
                pickle.dump(tuple(self._request), process.stdin)
                process.stdin.flush()
            with self._changed:
                # A file may have to come whole before it opens. FFmpeg times that out if it stalls.
                patience = (
                    threading.TIMEOUT_MAX if self._request.is_file else self._settings.open_timeout
                )
                self._wait_for(lambda: self.header, patience)
            if not (self.header or self.stopped):
                raise self._refusal()
            yield self.header
        finally:
            self.stop()
            _end(process)
            receiver.join()

    def arrivals(self) -> Iterator[Arrival]:
        while True:
            with self._changed:
                patience = max(self._due - monotonic(), 0) + self._settings.read_timeout
                self._wait_for(lambda: self._waiting, patience)
                if self.stopped or not self._waiting:
                    break
                arrival = self._waiting.popleft()
                self._bytes -= len(arrival.packet.data)
                self._changed.notify_all()
            yield arrival
        if not self.stopped and self._fault and self._fault["kind"] == "IncompleteError":
            raise InputError("some of the video's segments are missing", "damaged")
        if not self.stopped and (self._fault or self.is_live):
            cause = f": {self._fault['text']}" if self._fault else ""
            raise InputError(f"the connection was lost{cause}", "disconnected")

    def backlog(self, arrival: Arrival, patience: float) -> float:
        """Seconds of video that came in a rush after it. At the end, all that is left does."""
        with self._changed:
            left = arrival.at + patience - monotonic()
            if self._changed.wait_for(lambda: self._ended or self.stopped, left):
                return math.inf
            newest = self._waiting[-1] if self._waiting else arrival
            return max((newest.due - newest.at) - (arrival.due - arrival.at), 0) / HASTE

    @property
    def is_live(self) -> bool:
        return self.header is not None and not self.header.finite

    def stop(self) -> None:
        with self._changed:
            self.stopped = True
            self._changed.notify_all()

    def _wait_for(self, ready: Callable[[], object], seconds: float) -> None:
        if not self._changed.wait_for(lambda: ready() or self._ended or self.stopped, seconds):
            raise InputError(f"no video has come for {seconds:.0f} s", "silent")

    def _refusal(self) -> InputError:
        assert self._fault
        kind, scheme = self._fault["kind"], self._url.scheme
        # TLS, RTMP and the ffmpeg program do not say why they failed.
        if scheme.endswith("s") and kind == "OSError":
            cause = f"it refused, or {UNTRUSTED}"
        elif scheme == "srt" or (scheme == "rtmp" and kind == "OSError"):
            cause = "it is down, or refused the stream's name, password or key"
        elif kind in FAULTS:
            return InputError(*FAULTS[kind])
        else:
            cause = self._fault["text"]
        return InputError(f"cannot connect: {cause}", "unreachable")

    def _receive(self, pipe: IO[bytes]) -> None:
        with pipe:
            while isinstance(message := _next_message(pipe), tuple):
                with self._changed:
                    self._changed.wait_for(lambda: self._bytes < MOST_WAITING or self.stopped)
                    if self.stopped:
                        return
                    if self.header:
                        self._add(relay.Packet(*message))
                    else:
                        self.header = relay.Header(*message)
                    self._changed.notify_all()
        with self._changed:
            self._fault, self._ended = message, True
            self._changed.notify_all()

    def _add(self, packet: relay.Packet) -> None:
        now = monotonic()
        if self.is_live:
            step = (packet.stamp or 0) / 1e6 - self._latest
            if not -1 < step < 0:  # as it is for a reordered frame
                self._latest += step
            self._due = max(now, self._due + HASTE * step * (0 < step < LONGEST_SPLICED_STEP))
            self.longest_rush = max(self.longest_rush, (self._due - now) / HASTE)
            if packet.key and self._waiting and now - self._waiting[0].due > MOST_LAG:
                self.dropped += len(self._waiting)
                self._waiting.clear()
                self._bytes = 0
        self._waiting.append(Arrival(packet, now, self._due))
        self._bytes += len(packet.data)


def _next_message(pipe: IO[bytes]) -> Any:
    try:
        return pickle.load(pipe)
    except (EOFError, pickle.UnpicklingError):
        return {"kind": "", "text": "the program that receives it has stopped"}


def _end(process: subprocess.Popen[bytes]) -> None:
    assert process.stdin
    with suppress(BrokenPipeError):
        process.stdin.close()
    with suppress(subprocess.TimeoutExpired):
        process.wait(1)
    process.kill()
    process.wait()


def _options(url: Url, settings: VideoSettings) -> dict[str, Any]:
    options = {
        "protocol_whitelist": PROTOCOLS,
        "format_whitelist": FORMATS,
        "analyzeduration": "1000000",
        "fpsprobesize": "0",
        "rtsp_transport": settings.rtsp_transport,
        "allowed_media_types": "video",
        "rtmp_enhanced_codecs": "hvc1,av01,vp09",
        "live_start_index": "-1",
        "overrun_nonfatal": "1",
        "tls_verify": str(int(settings.verify_tls)),
    }
    if not url.may_be_live:
        options |= {
            "rw_timeout": str(round(settings.open_timeout * 10**6)),
            "reconnect": "1",  # a server drops a download that pauses
            "reconnect_delay_max": "1",
        }
    if local := re.match(r"udp://@?(127[.\d]+|localhost)", url.secret):
        options["localaddr"] = local[1]  # or FFmpeg listens to every network
    return {"container_options": options, **ANY_METADATA}
