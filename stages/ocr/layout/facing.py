"""Lines that face each other across a gap, as evidence of whether it is a gutter."""

import re
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from streamocr.stages.ocr.layout.paragraphs import PROSE_WIDTH, is_prose, is_surely_prose
from streamocr.stages.ocr.layout.pieces import Piece, in_rows, side_by_side
from streamocr.stages.ocr.layout.wording import is_wordy

NUMBERED = re.compile(r"\[?(\d{1,3})[.)\]\uff09\uff0e、](?!\d)")
NARROWEST_LIST = 9  # line heights
TALLEST_CELL = 6  # lines, on average, in a table without rules


class Side(NamedTuple):
    line: Piece
    piece: Piece
    """The paragraph or table that holds the line, or else the line itself."""
    prose: bool
    first: bool


class Facing(NamedTuple):
    left: Side
    right: Side
    level: bool

    @property
    def flowing(self) -> bool:
        return self.left.prose and self.right.prose

    @property
    def in_step(self) -> bool:
        """Both begin something here, as the cells of a row do."""
        return self.level and self.left.first and self.right.first

    @property
    def at_odds(self) -> bool:
        """One side is a paragraph or a ruled table, and the other pays no heed to it."""
        left, right = self.left, self.right
        if left.piece.cells or right.piece.cells:
            return True
        if not self.level:
            return left.prose or right.prose
        one, other = (left, right) if right.first else (right, left)
        midway = one.prose and not one.first and other.first
        return midway and (is_surely_prose(one.piece) or is_wordy(other.line.text))

    @property
    def suggests_gutter(self) -> bool:
        wide = self.right.line.width > PROSE_WIDTH * self.right.line.size
        return self.flowing or self.at_odds or wide or bool(NUMBERED.match(self.right.line.text))


def facing(pieces: Sequence[Piece]) -> list[Facing]:
    sides = {
        line: Side(line, piece, is_prose(piece), at == 0)
        for piece in pieces
        for at, line in enumerate(piece.lines)
    }
    return [
        Facing(sides[left], sides[right], left.is_level_with(right))
        for left, right in side_by_side(list(sides))
        if sides[left].piece is not sides[right].piece
    ]


def is_gutter(pairs: Sequence[Facing], left: Sequence[Piece], right: Sequence[Piece]) -> bool:
    """`pairs` face each other across the gap between the pieces `left` and `right`."""
    if len(pairs) < 2 or not left or not right:
        return False
    if _counts_downwards(left, right) or _are_two_lists(pairs, left, right):
        return True
    if _keeps_rows(pairs):
        return False
    flowing = sum(pair.flowing for pair in pairs)
    independent = sum(pair.flowing or pair.at_odds for pair in pairs)
    # Long cells without capitals pass for a paragraph here and there, but stay level.
    share = 1 / 3 if sum(not pair.level for pair in pairs) > len(pairs) / 5 else 0.7
    return flowing >= max(len(pairs) / 5, 2) or independent >= max(share * len(pairs), 3)


def _keeps_rows(pairs: Sequence[Facing]) -> bool:
    """In a table, the shorter cell of a row waits for the longer, and both sides start anew."""
    rows = [pair for pair in pairs if pair.in_step]
    astray = sum(not pair.in_step and (pair.left.first or pair.right.first) for pair in pairs)
    if len(rows) < max(3, 3 * astray, len(pairs) / TALLEST_CELL):
        return False
    waits = any(len(row.left.piece.lines) != len(row.right.piece.lines) for row in rows)
    return waits or len(rows) > len(pairs) / 2


def _are_two_lists(pairs: Sequence[Facing], left: Sequence[Piece], right: Sequence[Piece]) -> bool:
    """Wide columns of one width, as of an index, each with rows that the other does not have."""
    size = median(piece.size for piece in right)
    widths = [max(it.right for it in side) - min(it.left for it in side) for side in (left, right)]
    narrow, wide = sorted(widths)
    if narrow < NARROWEST_LIST * size or not (wide < 1.3 * narrow or 1.9 < wide / narrow < 2.4):
        return False
    shared = sum(pair.level for pair in pairs)
    for side in left, right:
        rows = in_rows(side)
        lone = len(rows) - min(shared, len(rows))
        full = sum(row[-1].right - row[0].left > 0.7 * narrow for row in rows)
        enough = len(rows) >= 8 or narrow > 2 * NARROWEST_LIST * size
        if not enough or lone < max(len(rows) / 10, 2) or full < len(rows) / 3:
            return False
    return True


def _counts_downwards(left: Sequence[Piece], right: Sequence[Piece]) -> bool:
    """Numbered items, as on an exam paper, whose numbers go on from the left to the right."""
    first, second = (
        [int(match[1]) for piece in side if (match := NUMBERED.match(piece.text))]
        for side in (left, right)
    )
    return len(first) > 1 and len(second) > 1 and max(first) < min(second)
