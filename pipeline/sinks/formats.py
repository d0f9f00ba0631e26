"""The formats, each named as its suffix."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple, TextIO

from streamocr.pipeline.sinks.markdown import Markdown
from streamocr.pipeline.sinks.placed import PlacedSubtitles
from streamocr.pipeline.sinks.subtitles import Subtitles
from streamocr.pipeline.sinks.table import Table
from streamocr.pipeline.sinks.text import JsonLines, PlainText, Sink


class Format(NamedTuple):
    media_type: str
    sink: Callable[[TextIO], Sink]
    """Takes a file opened as UTF-8 with `newline=""`."""


JSON_LINES = Format("application/x-ndjson", JsonLines)
FORMATS = {
    "jsonl": JSON_LINES,
    "ndjson": JSON_LINES,
    "txt": Format("text/plain; charset=utf-8", partial(PlainText, labelled=False)),
    "md": Format("text/markdown; charset=utf-8", Markdown),
    "csv": Format("text/csv; charset=utf-8", Table),
    "srt": Format("application/x-subrip; charset=utf-8", partial(Subtitles, webvtt=False)),
    "vtt": Format("text/vtt; charset=utf-8", partial(Subtitles, webvtt=True)),
    "ass": Format("text/x-ssa; charset=utf-8", PlacedSubtitles),
}
PDF = "pdf"  # it is not text, and it needs the originals beside their records
ALL_FORMATS = (*FORMATS, PDF)
SUBTITLE_FORMATS = ("srt", "vtt", "ass")  # these hold one video


def format_of(path: Path) -> str:
    return path.suffix.lower().removeprefix(".")


def misfit(format: str, is_video: bool) -> str | None:
    """Why the format cannot hold such a source, if it cannot."""
    if format in SUBTITLE_FORMATS and not is_video:
        return f"a .{format} file is for video; use .txt, .md or .pdf for images and pages"
    if format == PDF and is_video:
        return "a .pdf file is for images and pages; use .md or .srt for video"
    return None
