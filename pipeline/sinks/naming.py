"""`{stem}` in an output's name, which gives one file for each input."""

import re
import unicodedata
from pathlib import Path, PureWindowsPath

from streamocr.pipeline.sinks.overlay import stem_for
from streamocr.pipeline.sources.inputs import Source

STEM = "{stem}"
LONGEST_STEM = 230  # bytes; a file's name may have 255


def is_pattern(output: Path) -> bool:
    return STEM in str(output)


def filled(pattern: Path, stem: str) -> Path:
    return Path(str(pattern).replace(STEM, stem))


def stem_of(source: Source) -> str:
    """A file keeps its stem, as players find subtitles by it. No name leads out of a folder."""
    if source.is_url or "://" in source.name:
        return stem_for(source.name.rpartition("://")[2])
    stem = PureWindowsPath(source.name.replace(":", "\0")).stem  # either slash, and no drive
    stem = re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "_", stem).lstrip(".")
    stem = stem.encode()[:LONGEST_STEM].decode(errors="ignore")
    return "input" if stem.strip() in ("", "-") else stem


class Names:
    """Gives each source its own file for one pattern: `a`, then `a~2`, whatever their case."""

    def __init__(self, pattern: Path) -> None:
        self._pattern = pattern
        self._paths: dict[Source, Path] = {}
        self._taken: dict[str, int] = {}

    def path_for(self, source: Source) -> Path:
        if source not in self._paths:
            stem = own = stem_of(source)
            while _key(own) in self._taken:
                self._taken[_key(stem)] += 1
                own = f"{stem}~{self._taken[_key(stem)]}"
            self._taken[_key(own)] = 1
            self._paths[source] = filled(self._pattern, own)
        return self._paths[source]


def _key(stem: str) -> str:
    return unicodedata.normalize("NFC", stem).casefold()
