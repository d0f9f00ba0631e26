"""The rows of a region, and the tables that they form without rules."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import median

from streamocr.stages.ocr.layout.facing import Facing
from streamocr.stages.ocr.layout.paragraphs import is_prose, is_surely_prose, paragraph
from streamocr.stages.ocr.layout.pieces import Piece, Row, in_rows, merged
from streamocr.stages.ocr.layout.wording import unwrapped

MOST_CELLS = 100_000  # with the empty ones
MOST_LONE_ROWS = 2  # of one cell each, between fuller rows
# Line heights of space between rows.
TIGHT = 0.6
CLOSE = 1.5
FARTHEST = 4.0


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
        if len(cuts) < (0.6 * len(piece.parts) if is_surely_prose(piece) else 2) or piece.cells:
            yield piece
            continue
        for start, end in pairwise(sorted({0, *cuts, len(piece.parts)})):
            yield paragraph(piece.parts[start:end])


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
    gap = _gap(previous, row)
    if _has_cells(row):
        fits = not _spans(row, last_full) and not _spans(last_full, row)
        return gap < (TIGHT if not fits else FARTHEST if len(row) == len(last_full) else CLOSE)
    if len(row) > 1 or row[0].cells or gap > CLOSE:
        return False
    # An item's long name, on a receipt, has a row to itself.
    is_name = not is_prose(row[0]) and abs(row[0].left - last_full[0].left) < row[0].size
    return not _spans(row, last_full) or (is_name and gap < TIGHT)


def _gap(upper: Row, lower: Row) -> float:
    return (min(it.top for it in lower) - max(it.bottom for it in upper)) / upper[0].size


def _spans(row: Row, other: Row) -> bool:
    """Whether one of its cells lies over two of the other's."""
    lefts, rights = [it.left for it in other], [it.right for it in other]
    return any(bisect(lefts, it.right) - bisect(rights, it.left) > 1 for it in row)


def _tabulated(rows: Sequence[Row]) -> Piece | None:
    lefts, rights = _columns(rows)
    if len(lefts) < 2 or len(rows) * len(lefts) > MOST_CELLS:
        return None
    held = defaultdict(list)
    numbers = _row_numbers(rows)
    for number, row in zip(numbers, rows, strict=True):
        column = 0
        for piece in row:
            column = max(column, min(bisect(rights, piece.left), len(lefts) - 1))
            held[number, column].append(piece)
    cells = {place: cell(in_rows(held[place])) for place in sorted(held)}
    return table(cells, numbers[-1] + 1, len(lefts))


def _row_numbers(rows: Sequence[Row]) -> list[int]:
    """Where rows are spaced out, a short one close under another holds its cells' next lines."""
    gaps = [_gap(upper, lower) for upper, lower in pairwise(rows)]
    usual = median(gap for gap, row in zip(gaps, rows[1:], strict=True) if len(row) > 1)
    numbers, first = [0], rows[0]
    for gap, row in zip(gaps, rows[1:], strict=True):
        wraps = gap < min(usual - 0.4, TIGHT) and len(row) < len(first) and not _spans(row, first)
        numbers.append(numbers[-1] + (not wraps))
        first = first if wraps else row
    return numbers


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


def cell(rows: Sequence[Row]) -> Piece:
    text = unwrapped(" ".join(piece.text for piece in row) for row in rows)
    return merged([piece for row in rows for piece in row], text)


def table(cells: Mapping[tuple[int, int], Piece], height: int, width: int) -> Piece:
    """From the cells that hold text, by row and column, in reading order."""
    rows = tuple(
        tuple(cells[row, column].text if (row, column) in cells else "" for column in range(width))
        for row in range(height)
    )
    text = "\n".join("\t".join(row) for row in rows)
    return replace(merged(list(cells.values()), text), cells=rows)
