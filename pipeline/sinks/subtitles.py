"""SRT and WebVTT: lines shown together are one cue, top to bottom, and cues are in time order."""

import html
import math
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, TextIO

import numpy as np

from streamocr.pipeline.records import Checkpoint, Record, Span
from streamocr.pipeline.sinks.text import as_rows, clock, printable
from streamocr.stages.ocr.geometry import Quad
from streamocr.stages.ocr.order import reading_order

# Cues wait for the open spans in them to end, as their text may improve, but not for a logo.
PATIENCE = 30.0
SHORTEST_CUE = 0.07  # lines of one cue can begin a frame apart


class Cue(NamedTuple):
    start: float
    end: float
    lines: tuple[str, ...]


def cues(spans: Sequence[Span], start: float, end: float) -> Iterator[Cue]:
    """One for each stretch between `start` and `end` in which the same lines are shown."""
    edges = {min(max(time, start), end) for span in spans for time in (span.start, span.end)}
    waiting = sorted(spans, key=lambda span: span.start, reverse=True)
    shown: list[Span] = []
    for begin, finish in pairwise(sorted(edges)):
        while waiting and waiting[-1].start <= begin:
            shown.append(waiting.pop())
        if shown := [span for span in shown if span.end >= finish]:
            yield Cue(begin, finish, _rows(shown, (begin + finish) / 2))


def _rows(spans: Sequence[Span], time: float) -> tuple[str, ...]:
    boxes, texts = [box_at(span, time) for span in spans], [span.text for span in spans]
    order = reading_order(boxes, texts)
    return tuple(as_rows([boxes[at] for at in order], [texts[at] for at in order]))


class Subtitles:
    """Writes up to each checkpoint, so that it holds only the spans of the last half minute."""

    def __init__(self, file: TextIO, *, webvtt: bool) -> None:
        self._file = file
        self._webvtt = webvtt
        self._spans: list[Span] = []
        self._written_to = 0.0
        self._growing: Cue | None = None
        self._count = 0
        if webvtt:
            file.write("WEBVTT\n\n")

    def write(self, record: Record) -> None:
        if isinstance(record, Span):
            self._spans.append(record)
        elif isinstance(record, Checkpoint):
            young = (
                span.start
                for span in (*record.spans, *record.pending)
                if span.start > record.time - PATIENCE
            )
            ends = (span.end for span in record.spans)
            self._advance(min([record.time, *young, *ends]), record.spans)

    def close(self) -> None:
        self._advance(math.inf, ())
        self._flush()

    def _advance(self, time: float, still_open: Sequence[Span]) -> None:
        if time <= self._written_to:
            return
        for cue in cues([*self._spans, *still_open], self._written_to, time):
            last = self._growing
            adjoins = last is not None and last.end == cue.start
            if last and adjoins and (last.lines == cue.lines or _is_sliver(last, of=cue)):
                self._growing = cue._replace(start=last.start)
            elif last and adjoins and cue.end < time and _is_sliver(cue, of=last):
                self._growing = last._replace(end=cue.end)
            else:
                self._flush()
                self._growing = cue
        self._written_to = time
        self._spans = [span for span in self._spans if span.end > time]

    def _flush(self) -> None:
        if cue := self._growing:
            self._count += 1
            decimal, number = (".", "") if self._webvtt else (",", f"{self._count}\n")
            times = f"{clock(cue.start, decimal)} --> {clock(cue.end, decimal)}"
            text = "\n".join(self._escaped(printable(line)) for line in cue.lines)
            self._file.write(f"{number}{times}\n{text}\n\n")
            self._growing = None

    def _escaped(self, line: str) -> str:
        if self._webvtt:
            return html.escape(line, quote=False)
        # SRT has no escapes; a word joiner breaks up what players take for markup or times.
        return re.sub(r"<(?=[/A-Za-z])|\{(?=\\|\w:)|\\(?=[Nnh])|--(?=>)", "\\g<0>\u2060", line)


def box_at(span: Span, time: float) -> Quad:
    """Rolling lines are all read in one place, so their boxes alone give no order."""
    box, (first, last) = np.array(span.box, float), np.array(span.path)
    progress = (time - span.start) / (span.end - span.start or 1)
    moved: Quad = box - box.mean(axis=0) + first + (last - first) * progress
    return moved


def _is_sliver(cue: Cue, of: Cue) -> bool:
    return cue.end - cue.start < SHORTEST_CUE and set(cue.lines) <= set(of.lines)
