"""Tables whose cells are drawn."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from streamocr.stages.ocr.layout.paragraphs import paragraphs
from streamocr.stages.ocr.layout.pieces import Piece, Row, in_rows
from streamocr.stages.ocr.layout.rules import Stroke, in_lines
from streamocr.stages.ocr.layout.tables import MOST_CELLS, cell, table
from streamocr.stages.ocr.layout.wording import is_wordy

# A box with more than this in it is a panel, or a whole column of a table.
MOST_PARAGRAPHS = 3
MOST_LINES = 14


class Axis:
    """The rows of a grid, or its columns."""

    def __init__(self, rules: Sequence[Stroke], crossing: Sequence[Stroke], size: float) -> None:
        # A table may be open at its sides.
        start, end = min(rule.start for rule in crossing), max(rule.end for rule in crossing)
        ends = [Stroke(at, -np.inf, np.inf) for at in (start, end)]
        self._lines = in_lines([*rules, *ends], 0.6 * size)
        self.edges = [line[0].at for line in self._lines]

    def place(self, at: float, along: float) -> int:
        """A merged cell has the place of its first row or column."""
        place = bisect(self.edges, at) - 1
        while not any(rule.start <= along <= rule.end for rule in self._lines[place]) and place:
            place -= 1
        return place


def with_grids(
    boxes: Sequence[Piece], horizontal: Sequence[Stroke], vertical: Sequence[Stroke], size: float
) -> tuple[list[Piece], list[Piece]]:
    """The ruled tables, and the boxes that are in none."""
    tables: list[Piece] = []
    if not (horizontal and vertical):
        return tables, list(boxes)
    x, y = np.transpose([(box.centre, box.middle) for box in boxes])
    free = np.ones(len(boxes), bool)
    for across, down in _networks(horizontal, vertical, size / 2):
        rows, columns = Axis(across, down, size), Axis(down, across, size)
        inside = free & (rows.edges[0] < y) & (y < rows.edges[-1])
        inside &= (columns.edges[0] < x) & (x < columns.edges[-1])
        if found := _table([boxes[at] for at in np.flatnonzero(inside).tolist()], rows, columns):
            tables.append(found)
            free &= ~inside
    return tables, list(compress(boxes, free))


def _networks(
    horizontal: Sequence[Stroke], vertical: Sequence[Stroke], reach: float
) -> Iterator[tuple[list[Stroke], list[Stroke]]]:
    """The sets of rules that touch each other."""
    (y, left, right), (x, top, bottom) = np.transpose(horizontal)[..., None], np.transpose(vertical)
    touch = (left - reach < x) & (x < right + reach) & (top - reach < y) & (y < bottom + reach)
    touch &= touch.sum(axis=0) > 1  # a stroke that hangs from one rule parts no cells
    waiting = touch.any(axis=0)
    while waiting.any():
        down = new = np.arange(len(vertical)) == waiting.argmax()
        across = np.zeros(len(horizontal), bool)
        while new.any():
            reached = touch[:, new].any(axis=1) & ~across
            new = touch[reached].any(axis=0) & ~down
            across, down = across | reached, down | new
        waiting &= ~down
        yield list(compress(horizontal, across)), list(compress(vertical, down))


def _table(boxes: Sequence[Piece], rows: Axis, columns: Axis) -> Piece | None:
    height, width = len(rows.edges) - 1, len(columns.edges) - 1
    if height < 1 or width < 2 or height * width > MOST_CELLS:
        return None
    held = defaultdict(list)
    for box in boxes:
        held[rows.place(box.middle, box.centre), columns.place(box.centre, box.middle)].append(box)
    filled_rows, filled_columns = (len({place[axis] for place in held}) for axis in (0, 1))
    # The grid of a chart has next to nothing in it.
    if filled_columns < 2 or max(filled_rows / height, filled_columns / width) < 0.6:
        return None
    cells = {place: in_rows(held[place]) for place in sorted(held)}
    if sum(len(held[at]) for at in cells if _is_crowded(cells[at])) > len(boxes) / 2:
        return None
    whole = {place: cell(lines) for place, lines in cells.items()}
    found = table(whole, height, width)
    return replace(found, left=columns.edges[0], right=columns.edges[-1], parts=boxes)


def _is_crowded(rows: Sequence[Row]) -> bool:
    if len(rows) < 2:
        return False
    lines = [cell([row]) for row in rows]
    figures = not any(is_wordy(line.text) for line in lines)
    return figures or len(lines) > MOST_LINES or len(paragraphs(lines)) > MOST_PARAGRAPHS
