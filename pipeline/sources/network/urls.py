"""Network addresses, which may hold passwords and tokens. Only `Url.secret` gives those out."""

import os
import re
from dataclasses import dataclass
from urllib.parse import quote

SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "srt", "udp", "http", "https")

QUOTES = "\"'`<>\u2018\u2019\u201c\u201d\u201e\u00ab\u00bb"

# A known scheme counts with one slash too, as `Path` leaves it.
_START = re.compile(rf"((?:{'|'.join(SCHEMES)})(?=:/)|[a-z][a-z0-9+]+(?=://|:/[^/]*@)):/+", re.I)
_AUTHORITY = re.compile(r"([^/?#]*@)?(\[[^]]*]|[^/?#:@]*)(:\d+)?(?=[/?#]|$)")
_FILE = re.compile(r"\.(mp4|m4v|mov|mkv|webm|avi|wmv|mpe?g|gif|png|pdf)$", re.I)
_CHANNEL = re.compile(r"(chn?|channel|subtype|stream|camera|profile)=\d{1,3}", re.I)
_TOKEN = re.compile(r"=.*|(?=[A-Za-z]*\d|[a-z]+[A-Z]{2})[A-Za-z\d]{16,}|[\da-f-]{32,}")

# In what was meant as a URL
_LOGIN = re.compile(r"(?<=:)(?!(?<=^[a-z]:)[\\/]).*(?=@)", re.I | re.DOTALL)  # a drive has none
_SECRET = re.compile(r"\?(?=\w+=)|(pass\w*|pwd?|token|key|secret)=", re.I)
_NEAR_SCHEME = re.compile(rf"(^|/)\W?({'|'.join(SCHEMES)})[^\w.-]", re.I)


@dataclass(frozen=True, repr=False)
class Url:
    scheme: str
    _rest: str

    @property
    def secret(self) -> str:
        return f"{self.scheme}://{self._rest}"

    @property
    def is_web(self) -> bool:
        return self.scheme in ("http", "https")

    @property
    def may_be_live(self) -> bool:
        return self.scheme in SCHEMES and not (self.is_web and _FILE.search(self._path))

    @property
    def is_surely_live(self) -> bool:
        """Whether it is worth waiting for when it is not there."""
        return not self.is_web or bool(re.search(r"\.m3u8|mjpe?g", self._path, re.I))

    @property
    def _path(self) -> str:
        return re.split("[?#]", self._rest)[0]

    def __repr__(self) -> str:
        """Without its user, its password, anything like a token, and all but a channel's query."""
        authority = _AUTHORITY.match(self._rest)
        if not authority or (":" in authority[0] and "@" in self._rest[authority.end() :]):
            return f"{self.scheme}://***"  # there is no telling where a password would end
        path, _, query = self._rest[authority.end() :].partition("#")[0].partition("?")
        path = "/".join(_TOKEN.sub("***", part) for part in path.split("/"))
        query = "&".join(filter(_CHANNEL.fullmatch, query.split("&")))
        return f"{self.scheme}://{authority[2]}{authority[3] or ''}{path}{'?' * bool(query)}{query}"


def as_url(text: str) -> Url | None:
    text = text.strip()
    if len(text) > 2 and text[0] in QUOTES:  # as pasted from a document
        text = text[1:-1] if text[-1] in QUOTES else text[1:]
    if not (start := _START.match(text)):
        return None
    rest = text[start.end() :].strip()
    if "@" in rest and not _AUTHORITY.match(rest):  # a password with `/`, `?` or `#`, as typed
        login, _, place = rest.rpartition("@")
        rest = f"{quote(login, safe=':%')}@{place}"
    return Url(start[1].lower(), rest)


def redacted(text: str) -> str:
    """Any input, fit to be shown."""
    return str(as_url(text) or (text if os.path.lexists(text) else _without_secrets(text)))


def _without_secrets(text: str) -> str:
    login, secret = _LOGIN.search(text), _SECRET.search(text)
    if secret and login and secret.start() < login.end():  # there is no telling which is which
        return f"{text[: min(login.start(), secret.end())]}***"
    shown = _LOGIN.sub("***", f"{text[: secret.end()]}***" if secret else text)
    return _TOKEN.sub("***", shown) if _NEAR_SCHEME.search(text) else shown


def may_be_live(text: str) -> bool:
    """Whether it may never end, so that other inputs cannot wait for it."""
    url = as_url(text)
    return bool(url and url.may_be_live)
