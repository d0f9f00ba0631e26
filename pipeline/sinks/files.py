"""Outputs chosen by suffix, flushed after each record so that they are valid at any moment."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TextIO

from pipeline.records import Error, Record
from pipeline.sinks.subtitles import Subtitles
from pipeline.sinks.text import JsonLines, PlainText, Sink
from stages.errors import SetupError

JSON_SUFFIXES = (".jsonl", ".ndjson")
SUBTITLE_SUFFIXES = (".srt", ".vtt")


def _formats(updates: bool) -> dict[str, Callable[[TextIO], Sink]]:
    return {
        **dict.fromkeys(JSON_SUFFIXES, partial(JsonLines, updates=updates)),
        ".txt": partial(PlainText, labelled=False),
        ".srt": partial(Subtitles, webvtt=False),
        ".vtt": partial(Subtitles, webvtt=True),
    }


def check_outputs(paths: Sequence[Path], overwrite: bool) -> None:
    """Refuses before any slow work is done, and before any file is touched."""
    suffixes = _formats(updates=False)
    if len({path.resolve() for path in paths}) < len(paths):
        raise SetupError("an output file is named twice")
    for path in paths:
        if path.suffix.lower() not in suffixes:
            raise SetupError(f"{path}: the suffix picks the format; use {', '.join(suffixes)}")
        if path.exists() and not overwrite:
            raise SetupError(f"{path} exists; pass --overwrite to replace it")
        if not path.parent.is_dir():
            raise SetupError(f"{path}: there is no folder {path.parent}")
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise SetupError(f"{path} cannot be written")


@contextmanager
def open_outputs(
    paths: Sequence[Path], *, overwrite: bool, updates: bool
) -> Iterator[Callable[[Record], None]]:
    """Gives the function that writes a record everywhere. No paths means standard output.

    A file is opened when there is something for it, so a run in which all fails leaves it be.
    """
    outputs: list[tuple[Sink, TextIO]] = []
    unopened, failed = list(paths), False
    if not paths:
        out = sys.stdout
        sink = PlainText(out, labelled=True) if out.isatty() else JsonLines(out, updates)
        outputs.append((sink, out))

    def open_files(*, for_error: bool) -> None:
        for path in [p for p in unopened if not for_error or p.suffix.lower() in JSON_SUFFIXES]:
            unopened.remove(path)
            file = stack.enter_context(path.open("w" if overwrite else "x", encoding="utf-8"))
            sink = _formats(updates)[path.suffix.lower()](file)
            outputs.append((stack.enter_context(closing(sink)), file))

    def write(record: Record) -> None:
        nonlocal failed
        failed |= isinstance(record, Error)
        open_files(for_error=isinstance(record, Error))
        for sink, file in outputs:
            sink.write(record)
            file.flush()

    with ExitStack() as stack:
        yield write
        open_files(for_error=failed)
