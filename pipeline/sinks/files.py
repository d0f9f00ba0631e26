"""Outputs chosen by suffix, flushed after each record so that they are valid at any moment."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Literal, TextIO

from streamocr.pipeline.records import Error, Record
from streamocr.pipeline.sinks.formats import FORMATS, JSON_LINES
from streamocr.pipeline.sinks.text import JsonLines, PlainText, Sink
from streamocr.stages.errors import SetupError


def format_of(path: Path) -> str:
    return path.suffix.lower().removeprefix(".")


def check_outputs(paths: Sequence[Path], overwrite: bool, resumable: Sequence[str] = ()) -> None:
    """Refuses before any slow work is done. `resumable` suffixes are those of files that go on."""
    suffixes = [*(f".{name}" for name in FORMATS), *resumable]
    if len({os.path.realpath(path) for path in paths}) < len(paths):
        raise SetupError("an output file is named twice")
    for path in paths:
        if path.suffix.lower() not in suffixes:
            raise SetupError(f"{path}: the suffix picks the format; use {', '.join(suffixes)}")
        if os.path.lexists(path) and not overwrite and path.suffix.lower() not in resumable:
            raise SetupError(f"{path} exists; pass --overwrite to replace it")
        with _trying_to_write(path):
            _touch_and_leave(path)


def check_folder(folder: Path) -> None:
    """Makes it if it is missing."""
    with _trying_to_write(folder):
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()


def _touch_and_leave(path: Path) -> None:
    """Permissions alone miss read-only mounts, overlong names and files open in a spreadsheet."""
    if not path.parent.is_dir():
        raise SetupError(f"{path}: there is no folder {path.parent}")
    if not path.exists():
        target = Path(os.path.realpath(path))
        target.touch(exist_ok=False)
        target.unlink()
    elif not path.is_fifo():  # closing one would end its reader
        path.open("a").close()


@contextmanager
def _trying_to_write(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SetupError(f"{path} cannot be written: {error.strerror}") from error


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
