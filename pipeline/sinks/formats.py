"""The text formats, each named as its suffix."""

from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from typing import NamedTuple, TextIO

from pipeline.records import Record
from pipeline.sinks.subtitles import Subtitles
from pipeline.sinks.table import Table
from pipeline.sinks.text import JsonLines, PlainText, Sink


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


def write_records(records: Iterable[Record], name: str, file: TextIO) -> str:
    """Writes them in the format `name`, a key of `FORMATS`, and gives its media type."""
    with closing(FORMATS[name].sink(file)) as sink:
        for record in records:
            sink.write(record)
    return FORMATS[name].media_type
