"""The text formats, each named as its suffix."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TextIO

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
    "csv": Format("text/csv; charset=utf-8", Table),
    "srt": Format("application/x-subrip; charset=utf-8", partial(Subtitles, webvtt=False)),
    "vtt": Format("text/vtt; charset=utf-8", partial(Subtitles, webvtt=True)),
}
SUBTITLE_FORMATS = ("srt", "vtt")  # these hold one video
