"""The rows of a region, and the tables that they form without rules."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from streamocr.stages.ocr.layout.facing import Facing
from streamocr.stages.ocr.layout.paragraphs import is_prose, is_surely_prose, paragraph
from streamocr.stages.ocr.layout.pieces import Piece, merged

MOST_CELLS = 100_000  # with the empty ones
MOST_LONE_ROWS = 2  # of one cell each, between fuller rows
# Line heights of space between rows.
TIGHT = 0.6
CLOSE = 1.5
FARTHEST = 4.0

Row = list[Piece]


def unstacked(pieces: Sequence[Piece], pairs: Sequence[Facing]) -> Iterator[Piece]:
    """What looked like a paragraph is a column of cells, if rows begin beside its lines."""
    starts = {
        one.line
        for pair in pairs
        for one, other in ((pair.left, pair.right), (pair.right, pair.left))
        if pair.level and other.first
    }
    for piece in pieces:
        cuts = [at for at, line in enumerate(piece.parts) if line in starts]
        if len(cuts) < 2 or piece.cells or is_surely_prose(piece):
            yield piece
            continue
        for start, end in pairwise(sorted({0, *cuts, len(piece.parts)})):
            yield paragraph(piece.parts[start:end])


def in_rows(pieces: Iterable[Piece]) -> list[Row]:
    """A row is as tall as its tallest paragraph."""
    rows: list[Row] = []
    floor = float("-inf")
    for piece in sorted(pieces, key=lambda piece: piece.lines[0].middle):
        line = piece.lines[0]
        if rows and (line.middle < floor or line.is_level_with(rows[-1][0].lines[0], 0.5)):
            rows[-1].append(piece)
        else:
            rows.append([piece])
        floor = max(floor, piece.bottom - piece.size / 4) if piece.parts else floor
    return [_across(row) for row in rows]


def _across(row: Row) -> Row:
    """From the left, but downwards where one piece is over another."""
    if not any(piece.parts for piece in row):
        return sorted(row, key=lambda piece: piece.left)
    stacks: list[Row] = []
    reached = float("-inf")
    for piece in sorted(row, key=lambda piece: piece.left):
        if piece.left > reached:
            stacks.append([])
        stacks[-1].append(piece)
        reached = max(reached, piece.right)
    return [piece for stack in stacks for piece in sorted(stack, key=lambda piece: piece.top)]


def with_tables(rows: Sequence[Row]) -> Iterator[Piece]:
    """Two or more rows of several cells are a table. One such row is a line."""
    for run in _runs(rows):
        if len(run) > 1 and (found := _tabulated(run)):
            yield found
            continue
        for row in run:
            if len(row) == 1 or any(piece.parts for piece in row):
                yield from row
            else:
                yield merged(row, " ".join(piece.text for piece in row))


def _runs(rows: Sequence[Row]) -> Iterator[Sequence[Row]]:
    start = 0
    while start < len(rows):
        end = at = start + 1
        while _has_cells(rows[start]) and at < min(len(rows), end + MOST_LONE_ROWS + 1):
            if not _goes_on(rows[at], rows[at - 1], rows[end - 1]):
                break
            at += 1
            end = at if _has_cells(rows[at - 1]) else end
        yield rows[start:end]
        start = end


def _has_cells(row: Row) -> bool:
    apart = all(one.overlap(other) < one.size for one, other in pairwise(row))
    return len(row) > 1 and apart and not any(piece.cells for piece in row)


def _goes_on(row: Row, previous: Row, last_full: Row) -> bool:
    """The further a row is from the table, the better it must fit its columns."""
    gap = (min(it.top for it in row) - max(it.bottom for it in previous)) / previous[0].size
    if _has_cells(row):
        fits = not _spans(row, last_full) and not _spans(last_full, row)
        return gap < (TIGHT if not fits else FARTHEST if len(row) == len(last_full) else CLOSE)
    if len(row) > 1 or row[0].cells or gap > CLOSE:
        return False
    # An item's long name, on a receipt, has a row to itself.
    is_name = not is_prose(row[0]) and abs(row[0].left - last_full[0].left) < row[0].size
    return not _spans(row, last_full) or (is_name and gap < TIGHT)


def _spans(row: Row, other: Row) -> bool:
    """Whether one of its cells lies over two of the other's."""
    lefts, rights = [cell.left for cell in other], [cell.right for cell in other]
    return any(bisect(lefts, cell.right) - bisect(rights, cell.left) > 1 for cell in row)


def _tabulated(rows: Sequence[Row]) -> Piece | None:
    lefts, rights = _columns(rows)
    if len(lefts) < 2 or len(rows) * len(lefts) > MOST_CELLS:
        return None
    held = defaultdict(list)
    for number, row in enumerate(rows):
        column = 0
        for piece in row:
            column = max(column, min(bisect(rights, piece.left), len(lefts) - 1))
            held[number, column].append(piece)
    cells = {at: merged(cell, " ".join(it.text for it in cell)) for at, cell in held.items()}
    return table(cells, len(rows), len(lefts))


def _columns(rows: Sequence[Row]) -> tuple[list[float], list[float]]:
    """The fullest rows set the columns. A cell that spans several leaves them as they are."""
    lefts: list[float] = []
    rights: list[float] = []
    for row in sorted(rows, key=len, reverse=True):
        for piece in row:
            first, end = bisect(rights, piece.left), bisect(lefts, piece.right)
            if first == end:
                lefts.insert(first, piece.left)
                rights.insert(first, piece.right)
            elif end - first == 1 and len(row) > 1:
                lefts[first] = min(lefts[first], piece.left)
                rights[first] = max(rights[first], piece.right)
    return lefts, rights


def table(cells: Mapping[tuple[int, int], Piece], height: int, width: int) -> Piece:
    """From the cells that hold text, by row and column, in reading order."""
    rows = tuple(
        tuple(cells[row, column].text if (row, column) in cells else "" for column in range(width))
        for row in range(height)
    )
    text = "\n".join("\t".join(row) for row in rows)
    return replace(merged(list(cells.values()), text), cells=rows)
