"""Outputs chosen by suffix, flushed after each record so that they are valid at any moment."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Literal, TextIO

from pipeline.records import Error, Record
from pipeline.sinks.formats import FORMATS, JSON_LINES
from pipeline.sinks.text import JsonLines, PlainText, Sink
from stages.errors import SetupError


def format_of(path: Path) -> str:
    return path.suffix.lower().removeprefix(".")


def check_outputs(paths: Sequence[Path], overwrite: bool) -> None:
    """Refuses before any slow work is done, and before any file is touched."""
    suffixes = [f".{name}" for name in FORMATS]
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
        for path in list(unopened):
            kind = FORMATS[format_of(path)]
            if for_error and kind is not JSON_LINES:
                continue
            unopened.remove(path)
            mode: Literal["w", "x"] = "w" if overwrite else "x"
            file = stack.enter_context(path.open(mode, encoding="utf-8", newline=""))
            sink = JsonLines(file, updates) if kind is JSON_LINES else kind.sink(file)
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
