"""Markdown: a page's headings, paragraphs and tables, and a timed section for each screen."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

import numpy as np

from streamocr.pipeline.read.page import laid_out
from streamocr.pipeline.records import Block, Frame, Line, Record, Span
from streamocr.pipeline.sinks.screens import screens
from streamocr.pipeline.sinks.text import clock, contents, printable
from streamocr.stages.ocr.orientation import ReadLine
from streamocr.stages.ocr.recognition import Reading

# What is markup anywhere in CommonMark or on GitHub, and what is only at the start of a line.
MARKUP = re.compile(r"[\\`*_\[\]<>&|~$#]|^[-+=]")
LIST_NUMBER = re.compile(r"^([0-9]+)([.)](?: |$))")


class Markdown:
    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._spans: dict[tuple[str, int], Span] = {}
        self._source: str | None = None
        self._begun = False

    def write(self, record: Record) -> None:
        if isinstance(record, Span) and record.started_at:  # a camera's last screen never ends
            label = f"{record.started_at.astimezone():%Y-%m-%d %H:%M:%S} {record.source}"
            self._add([f"**{escaped(label)}** {escaped(record.text)}"])
        elif isinstance(record, Span):
            if record.source != self._source or (record.source, record.id) in self._spans:
                self.close()
            self._spans[record.source, record.id], self._source = record, record.source
        elif isinstance(record, Frame) and record.time is None:
            self.close()
            self._add(_page(record), rule=True)
        elif isinstance(record, Frame) and not record.text.strip() and contents(record):
            # A model that reads no text gives a video no spans.
            self._add([f"## {clock(record.time or 0)}", *map(escaped, contents(record))])

    def close(self) -> None:
        """A video is written once all its spans are known."""
        spans, self._spans = list(self._spans.values()), {}
        for number, screen in enumerate(screens(spans)):
            heading = f"## {clock(screen.start)} - {clock(screen.end)}"
            shown = _parts(_blocks_of(screen.shown), "###")
            before, after = map(escaped, screen.scrolled), map(escaped, screen.passed)
            self._add([heading, *before, *shown, *after], rule=not number)

    def _add(self, parts: Iterable[str], *, rule: bool = False) -> None:
        if text := "\n\n".join(filter(None, parts)):
            gap = "\n---\n\n" if rule else "\n"
            self._file.write(f"{gap * self._begun}{text}\n")
            self._begun = True


def escaped(text: str) -> str:
    return LIST_NUMBER.sub(r"\1\\\2", MARKUP.sub(r"\\\g<0>", printable(text).strip()))


def _page(frame: Frame) -> Iterable[str]:
    if not frame.text.strip():
        return map(escaped, contents(frame))
    return _parts(_blocks_of(frame.lines) if frame.blocks is None else frame.blocks, "##")


def _blocks_of(lines: Sequence[Line]) -> Sequence[Block]:
    """For a screen of video, and for a frame that was stored without blocks."""
    found = (ReadLine(np.array(it.box, np.float32), Reading(it.text, (it.score,))) for it in lines)
    return laid_out(found)[1]


def _parts(blocks: Iterable[Block], heading: str) -> Iterator[str]:
    for block in blocks:
        if block.rows:
            first, *rest = (f"| {' | '.join(map(escaped, row))} |" for row in block.rows)
            yield "\n".join([first, "|" + " --- |" * len(block.rows[0]), *rest])
        else:
            yield f"{heading} " * (block.kind == "heading") + escaped(block.text)
