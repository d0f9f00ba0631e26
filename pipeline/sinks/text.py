"""Writers for JSON Lines and plain text."""

import json
import re
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from typing import Protocol, TextIO

import numpy as np

from streamocr.pipeline.records import UPDATES, Frame, Open, Record, Span, to_json
from streamocr.stages.ocr.geometry import Quad, length, thickness


class Sink(Protocol):
    def write(self, record: Record) -> None: ...

    def close(self) -> None:
        """Write whatever was held back."""


def printable(text: str) -> str:
    """Control characters spelled out, so that a terminal shows them and does not obey them."""
    return re.sub(
        "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]",
        lambda match: ascii(match[0])[1:-1],
        text,
    )


def clock(seconds: float, decimal: str = ".") -> str:
    minutes, millis = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{millis // 1000:02}{decimal}{millis % 1000:03}"


def result_of(frame: Frame) -> list[str]:
    """What a model that finds no lines made of the picture, as JSON, if there is such a thing."""
    given = frame.result is not None and not frame.lines
    return [json.dumps(frame.result, ensure_ascii=False)] * given


def contents(frame: Frame) -> list[str]:
    """A line that was detected but not read is given as its corners."""
    lines = [line.text or " ".join(f"{x},{y}" for x, y in line.box) for line in frame.lines]
    return lines or result_of(frame)


def _rows(frame: Frame) -> list[str]:
    """What stands side by side in a block is one line, with a tab between a table's cells."""
    if not frame.blocks:
        return list(map(printable, contents(frame)))
    rows: list[str] = []
    for block in frame.blocks:
        if block.rows:
            rows += ("\t".join(map(printable, row)) for row in block.rows)
        else:
            lines = [frame.lines[at] for at in block.lines]
            quads = [np.array(line.box, float) for line in lines]
            rows += map(printable, as_rows(quads, [line.text for line in lines]))
    return rows


def as_rows(quads: Sequence[Quad], texts: Sequence[str]) -> list[str]:
    """Lines in reading order, with those that stand side by side joined."""
    rows = list(texts[:1])
    for (before, quad), text in zip(pairwise(quads), texts[1:], strict=True):
        if _side_by_side(before, quad):
            rows[-1] += f" {text}"
        else:
            rows.append(text)
    return rows


def _side_by_side(one: Quad, other: Quad) -> bool:
    longer = max(one, other, key=length)
    cos, sin = (longer[1] - longer[0]) / (length(longer) or 1)
    x, y = (other - one).mean(axis=0)
    level = abs(y * cos - x * sin) < min(thickness(one), thickness(other)) / 2
    return bool(level and abs(x * cos + y * sin) > length(longer) / 2)


class JsonLines:
    def __init__(self, file: TextIO, updates: bool = False) -> None:
        self._file = file
        self._updates = updates

    def write(self, record: Record) -> None:
        if self._updates or not isinstance(record, UPDATES):
            self._file.write(to_json(record) + "\n")

    def close(self) -> None:
        pass


class PlainText:
    """Lines of text, a blank line between pictures. `labelled` adds sources and times."""

    def __init__(self, file: TextIO, *, labelled: bool) -> None:
        self._file = file
        self._labelled = labelled
        self._heading: str | None = None
        self._on_screen: dict[tuple[str, int], str] = {}

    def write(self, record: Record) -> None:
        if isinstance(record, Open | Span) and record.started_at:
            lines = self._live(record, record.started_at)
        elif isinstance(record, Frame):
            page = f" (page {record.index + 1})" if record.index else ""
            where = page if record.time is None else f" at {clock(record.time)}"
            self._begin(record.source + where)
            lines = _rows(record) or ["(no text)"] * self._labelled
        elif isinstance(record, Span):
            if self._heading != record.source:
                self._begin(record.source)
            times = f"{clock(record.start)} - {clock(record.end)}  "
            lines = [times * self._labelled + printable(record.text)]
        else:
            return
        self._file.writelines(line + "\n" for line in lines)

    def close(self) -> None:
        pass

    def _live(self, record: Open | Span, since: datetime) -> list[str]:
        """A camera's line may stay for days: it is given at once, and again if it reads better."""
        given = self._on_screen.pop((record.source, record.id), None)
        if isinstance(record, Open):
            self._on_screen[record.source, record.id] = record.text
        label = f"{since.astimezone():%H:%M:%S}  {record.source}  "
        return [] if given == record.text else [printable(label * self._labelled + record.text)]

    def _begin(self, heading: str) -> None:
        if self._heading is not None:
            self._file.write("\n")
        if self._labelled:
            self._file.write(f"==> {printable(heading)} <==\n")
        self._heading = heading
