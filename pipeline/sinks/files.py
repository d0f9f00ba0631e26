"""One output file. A text file holds whole records at any moment, even when the disk is full."""

import io
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, Protocol, TextIO

from streamocr.pipeline.records import Record
from streamocr.pipeline.sinks.checks import trying_to_write
from streamocr.pipeline.sinks.formats import FORMATS, JSON_LINES, PDF, format_of
from streamocr.pipeline.sinks.text import JsonLines, PlainText, Sink
from streamocr.pipeline.sources.inputs import Source


class OutputFile(Protocol):
    def write(self, source: Source, record: Record) -> None:
        """Raises `InputError`, once for a source, if that source must be left out."""

    def close(self) -> None: ...


class Rendered:
    """Turns records into the bytes that they add to a file."""

    def __init__(self, sink: Callable[[TextIO], Sink]) -> None:
        self._text = io.StringIO(newline="")
        self._sink = sink(self._text)

    def add(self, record: Record) -> bytes:
        self._sink.write(record)
        return self._drained()

    def end(self) -> bytes:
        self._sink.close()
        return self._drained()

    def _drained(self) -> bytes:
        content = self._text.getvalue()
        self._text.seek(0)
        self._text.truncate()
        return content.encode()


class TextFile:
    def __init__(self, name: Path | str, file: BinaryIO, sink: Callable[[TextIO], Sink]) -> None:
        """`file` has no buffer."""
        self._name, self._file, self._rendered = name, file, Rendered(sink)
        self._broken = False

    def write(self, source: Source, record: Record) -> None:
        self._append(self._rendered.add(record))

    def close(self) -> None:
        with trying_to_write(self._name), self._file:
            if not self._broken:
                self._append(self._rendered.end())

    def _append(self, data: bytes) -> None:
        done = 0
        with trying_to_write(self._name):
            try:
                while done < len(data):
                    done += os.write(self._file.fileno(), data[done:])
            except OSError:
                self._broken = True
                with suppress(OSError):  # a pipe cannot take anything back
                    if done:
                        self._file.truncate(self._file.seek(-done, os.SEEK_CUR))
                raise


def open_file(path: Path, *, overwrite: bool, updates: bool) -> OutputFile:
    if format_of(path) == PDF:
        from streamocr.pipeline.sinks.pdf.searchable import PdfFile  # slow to import

        return PdfFile(path, overwrite)
    kind = FORMATS[format_of(path)]
    sink = partial(JsonLines, updates=updates) if kind is JSON_LINES else kind.sink
    with trying_to_write(path):
        return TextFile(path, path.open("wb" if overwrite else "xb", buffering=0), sink)


def standard_output(updates: bool) -> OutputFile:
    """Text for a person, and JSON Lines for a program."""
    file = io.FileIO(sys.stdout.fileno(), "w", closefd=False)
    if file.isatty():
        return TextFile("standard output", file, partial(PlainText, labelled=True))
    return TextFile("standard output", file, partial(JsonLines, updates=updates))
