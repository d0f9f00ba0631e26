"""CSV for spreadsheets: a row for each line of text."""

import csv
import re
from typing import TextIO

from streamocr.pipeline.records import Frame, Line, Record, Span
from streamocr.pipeline.sinks.text import printable, result_of

COLUMNS = ("source", "page", "start", "end", "text", "score", "left", "top", "width", "height")
BYTE_ORDER_MARK = "\ufeff"  # without it, Excel reads UTF-8 as the local code page

# Where the list separator is a semicolon, a cell begins after each one, even inside quotes.
FORMULA = re.compile(r'(?:^|(?<=;))(?=[\s"]*[-+=@\uff0d\uff0b\uff1d\uff20])')
SIGNED_NUMBER = re.compile(r"[-+][0-9]+([.,][0-9]+)*%?")


class Table:
    def __init__(self, file: TextIO) -> None:
        file.write(BYTE_ORDER_MARK)
        self._rows = csv.writer(file)
        self._rows.writerow(COLUMNS)

    def write(self, record: Record) -> None:
        if isinstance(record, Frame):
            page = record.index + 1 if record.time is None else None
            place: tuple[object, ...] = _inert(record.source), page, record.time, None
            lineless = (_inert("".join(result_of(record))), *[None] * 5)
            rows = [_cells(line) for line in record.lines] or [lineless]
            self._rows.writerows(place + cells for cells in rows)
        elif isinstance(record, Span):
            place = _inert(record.source), None, record.start, record.end
            self._rows.writerow(place + _cells(record))

    def close(self) -> None:
        pass


def _cells(line: Line | Span) -> tuple[object, ...]:
    across, down = zip(*line.box, strict=True)
    left, top = min(across), min(down)
    return _inert(line.text), line.score, left, top, max(across) - left, max(down) - top


def _inert(text: str) -> str:
    """An apostrophe keeps a spreadsheet from evaluating what follows."""
    return text if SIGNED_NUMBER.fullmatch(text) else FORMULA.sub("'", printable(text))
