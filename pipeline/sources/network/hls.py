"""Fetches an HLS stream's playlists, keys and segments for FFmpeg, in the relay's process.

FFmpeg hands no TLS option on to those requests: version 8 checks no certificate, and version 9
knows nothing of this system's authorities.
"""

import gzip
import io
import re
import ssl
import time
from collections.abc import Mapping
from http.client import HTTPException, HTTPResponse, IncompleteRead
from http.cookiejar import CookieJar
from string import punctuation
from typing import IO, cast
from urllib import request
from urllib.parse import quote, unquote, urljoin, urlsplit

import av

SIGNATURE = b"#EXTM3U"
MOST_BYTES = 256 * 10**6  # of what is held whole
RETRY_AFTER = 0.3  # seconds
# A line that is no tag, or a tag's attribute.
_ADDRESS = re.compile(r'^[^#\s][^\r\n]*|(?<=URI=")[^"]*', re.MULTILINE)


class Fetcher:
    """Its `open` is PyAV's `io_open`. `options` are those that FFmpeg would have used."""

    def __init__(self, options: Mapping[str, str]) -> None:
        self.lost: Exception | None = None
        """Why the first segment that could not be had was passed over."""
        self._options, self._has_begun, self._needs_ffmpeg = options, False, False
        self._timeout = int(options["rw_timeout"]) / 10**6 if "rw_timeout" in options else None
        self._logins, self._cookies = request.HTTPPasswordMgrWithPriorAuth(), CookieJar()
        tls = ssl.create_default_context()
        if options["tls_verify"] == "0":
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        self._opener = request.OpenerDirector()  # unlike the usual one, it opens no file: or ftp:
        for handler in (
            *(request.HTTPHandler(), request.HTTPSHandler(context=tls), request.ProxyHandler()),
            *(request.HTTPRedirectHandler(), request.HTTPCookieProcessor(self._cookies)),
            request.HTTPDigestAuthHandler(self._logins),
            request.HTTPBasicAuthHandler(self._logins),
            *(request.HTTPErrorProcessor(), request.HTTPDefaultErrorHandler()),
            request.UnknownHandler(),
        ):
            self._opener.add_handler(handler)

    def open(self, url: str, _flags: int, given: Mapping[str, str]) -> IO[bytes]:
        """FFmpeg passes over a segment or a rendition that comes back empty."""
        if not self._has_begun:
            self._has_begun = True
            return self._fetched(url, given)
        for pause in (0, RETRY_AFTER):
            time.sleep(pause)
            try:
                return self._fetched(url, given)
            except (OSError, HTTPException, av.FFmpegError) as error:
                if isinstance(getattr(error, "reason", None), ssl.SSLCertVerificationError):
                    raise
                failure = error
        if not is_playlist(url):
            self.lost = self.lost or failure
        return io.BytesIO()

    def _fetched(self, url: str, given: Mapping[str, str]) -> IO[bytes]:
        address = re.sub("^crypto[+:]", "", url)
        asked = request.Request(self._without_login(address), headers={"User-Agent": "streamocr"})
        if address != url or self._needs_ffmpeg:  # only FFmpeg decrypts
            return self._by_ffmpeg(url, asked, given)
        if end := int(given.get("end_offset", 0)):
            asked.add_header("Range", f"bytes={given.get('offset', 0)}-{end - 1}")
        try:
            answer = self._opener.open(asked, timeout=self._timeout)
        except ValueError:  # a kind of login that Python lacks
            self._needs_ffmpeg = True
            return self._by_ffmpeg(url, asked, given)
        is_packed, has_moved = (
            answer.headers["Content-Encoding"] == "gzip",
            answer.url != asked.full_url,
        )
        if not (is_packed or (has_moved and answer.peek().startswith(SIGNATURE))):
            return cast(IO[bytes], _Body(answer, self))
        with answer:
            content = (gzip.GzipFile(fileobj=answer) if is_packed else answer).read(MOST_BYTES)
        is_relative = has_moved and content.startswith(SIGNATURE)
        return io.BytesIO(_absolute(content, answer.url) if is_relative else content)

    def _by_ffmpeg(self, url: str, asked: request.Request, given: Mapping[str, str]) -> IO[bytes]:
        """Asked for one thing alone, it does take our options."""
        options = {**given, **self._options, "format_whitelist": "data"}
        self._cookies.add_cookie_header(asked)
        if cookies := asked.get_header("Cookie"):
            options["headers"] = f"Cookie: {cookies}\r\n"
        with av.open(url, "r", format="data", container_options=options) as download:
            return io.BytesIO(b"".join(map(bytes, download.demux())))

    def _without_login(self, url: str) -> str:
        parts = urlsplit(url)
        login, _, place = parts.netloc.rpartition("@")
        if login:
            user, _, password = map(unquote, login.partition(":"))
            self._logins.add_password(None, f"{parts.scheme}://{place}/", user, password)
        return quote(parts._replace(netloc=place).geturl(), safe=punctuation)


class _Body(io.RawIOBase):
    """Python would take one that breaks off for one that has ended."""

    def __init__(self, answer: HTTPResponse, fetcher: Fetcher) -> None:
        self._answer, self._fetcher = answer, fetcher

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        if not (data := self._answer.read1(size)) and self._answer.length:
            self._fetcher.lost = self._fetcher.lost or IncompleteRead(b"")
        return data


def is_playlist(url: str) -> bool:
    return urlsplit(url).path.lower().endswith((".m3u8", ".m3u"))


def _absolute(playlist: bytes, found_at: str) -> bytes:
    """FFmpeg cannot see that a playlist was redirected."""
    text = playlist.decode("latin-1")
    return _ADDRESS.sub(lambda match: urljoin(found_at, match[0]), text).encode("latin-1")
