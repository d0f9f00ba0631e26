"""Network addresses, which may hold passwords and tokens."""

import re

_URL = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)
_VIDEO_FILE = re.compile(r"https?://[^?#]*\.(mp4|m4v|mov|mkv|webm|avi|wmv|mpe?g)([?#].*)?", re.I)


def is_url(item: object) -> bool:
    return isinstance(item, str) and bool(_URL.match(item))


def may_be_live(item: object) -> bool:
    """Whether it may never end, so that other inputs cannot wait for it."""
    return is_url(item) and not _VIDEO_FILE.fullmatch(str(item))
