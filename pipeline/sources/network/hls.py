"""Fetches an HLS stream's playlists, keys and segments for FFmpeg, in the relay's process.

FFmpeg hands no TLS option on to those requests: version 8 checks no certificate, and version 9
knows nothing of this system's authorities.
"""

import io
import re
import ssl
from collections.abc import Mapping
from string import punctuation
from typing import IO, cast
from urllib import request
from urllib.parse import quote, unquote, urljoin, urlsplit

import av

SIGNATURE = b"#EXTM3U"
LONGEST_PLAYLIST = 64 * 10**6  # bytes
# A line that is no tag, or a tag's attribute.
_ADDRESS = re.compile(r'^[^#\s][^\r\n]*|(?<=URI=")[^"]*', re.MULTILINE)


class Fetcher:
    """Its `open` is PyAV's `io_open`. `options` are those that FFmpeg would have used."""

    def __init__(self, options: Mapping[str, str]) -> None:
        self._options = options
        self._timeout = int(options["rw_timeout"]) / 10**6 if "rw_timeout" in options else None
        self._logins = request.HTTPPasswordMgrWithPriorAuth()
        tls = ssl.create_default_context()
        if options["tls_verify"] == "0":
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        self._opener = request.OpenerDirector()  # unlike the usual one, it opens no file: or ftp:
        for handler in (
            *(request.HTTPHandler(), request.HTTPSHandler(context=tls), request.ProxyHandler()),
            *(request.HTTPRedirectHandler(), request.HTTPCookieProcessor()),
            request.HTTPDigestAuthHandler(self._logins),
            request.HTTPBasicAuthHandler(self._logins),
            *(request.HTTPErrorProcessor(), request.HTTPDefaultErrorHandler()),
            request.UnknownHandler(),
        ):
            self._opener.add_handler(handler)

    def open(self, url: str, _flags: int, given: Mapping[str, str]) -> IO[bytes]:
        if url.startswith("crypto"):  # only FFmpeg decrypts, and here it does get our options
            options = {**given, **self._options, "format_whitelist": "data"}
            with av.open(url, "r", format="data", container_options=options) as segment:
                return io.BytesIO(b"".join(map(bytes, segment.demux())))
        headers = {"User-Agent": "streamocr"}
        if end := int(given.get("end_offset", 0)):
            headers["Range"] = f"bytes={given.get('offset', 0)}-{end - 1}"
        asked = request.Request(self._without_login(url), headers=headers)
        answer = self._opener.open(asked, timeout=self._timeout)
        if answer.url == asked.full_url or not answer.peek().startswith(SIGNATURE):
            return cast(IO[bytes], answer)
        with answer:
            return io.BytesIO(_absolute(answer.read(LONGEST_PLAYLIST), answer.url))

    def _without_login(self, url: str) -> str:
        parts = urlsplit(url)
        login, _, place = parts.netloc.rpartition("@")
        if login:
            user, _, password = map(unquote, login.partition(":"))
            self._logins.add_password(None, f"{parts.scheme}://{place}/", user, password)
        return quote(parts._replace(netloc=place).geturl(), safe=punctuation)


def _absolute(playlist: bytes, found_at: str) -> bytes:
    """FFmpeg cannot see that a playlist was redirected."""
    text = playlist.decode("latin-1")
    return _ADDRESS.sub(lambda match: urljoin(found_at, match[0]), text).encode("latin-1")
