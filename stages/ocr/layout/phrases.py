"""Putting together the boxes that are parts of one line."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from streamocr.stages.ocr.layout.pieces import Piece, chains, lines_above, merged, side_by_side
from streamocr.stages.ocr.layout.wording import MARKER, is_wordy

# In line heights.
WIDEST_SPACE = 1.5
WIDEST_TAB = 3.0  # after a bullet or an item's number
INITIAL = 1.6

EQUATION = re.compile(r"\([\d.]+[a-z]?\)")

Neighbours = dict[Piece, list[Piece]]


def phrases(boxes: Sequence[Piece]) -> list[Piece]:
    pairs = side_by_side(boxes)
    # The number of an equation ends its row, though the next column may be near.
    ends = {right for _, right in pairs if EQUATION.fullmatch(right.text)}
    pairs = [(a, b) for a, b in pairs if b.left - a.right < WIDEST_TAB * b.size and a not in ends]
    if not pairs:
        return list(boxes)
    above = lines_above(boxes, reach=6)
    below: Neighbours = defaultdict(list)
    for line, others in above.items():
        for other in others:
            below[other].append(line)
    pairs.sort(key=lambda pair: -pair[1].top)  # so that an initial gets the highest of its lines
    following = {a: b for a, b in pairs if _continues(a, b, above, below)}
    return [_phrase(run) if len(run) > 1 else run[0] for run in chains(boxes, following)]


def _continues(left: Piece, right: Piece, above: Neighbours, below: Neighbours) -> bool:
    if len(left.text) == 1 and left.text.isalpha() and left.size > INITIAL * right.size:
        return _is_initial(left, right)
    if not left.is_level_with(right, 0.5):
        return False
    gap = (right.left - left.right) / min(left.size, right.size)
    if MARKER.fullmatch(left.text) and any(map(str.isalpha, right.text)):
        nearby = (*above[left], *below[left])  # which show whether it is at the end of a column
        return not any(it.right < right.left and it.left < left.left - 2 * it.size for it in nearby)
    if _is_justified(left, right, above, below):
        return True
    return gap < WIDEST_SPACE and not any(_goes_on(left, right, it) for it in (above, below))


def _goes_on(left: Piece, right: Piece, next_row: Neighbours) -> bool:
    """Whether the gap is in the next row too, as one between columns is."""
    stops = any(line.right < right.left for line in next_row[left])
    return stops and any(line.left > left.right for line in next_row[right])


def _is_justified(left: Piece, right: Piece, above: Neighbours, below: Neighbours) -> bool:
    """Whether these are words of a stretched line, between two whole lines of the same length."""
    over, under = ({*it[left]} & {*it[right]} for it in (above, below))
    return is_wordy(left.text + right.text) and any(
        abs(a.right - b.right) < a.size / 2 and b.middle - a.middle < 3.5 * a.size
        for a in over
        for b in under
    )


def _is_initial(letter: Piece, line: Piece) -> bool:
    large = len(letter.text) == 1 and letter.size > INITIAL * line.size
    return large and abs(letter.top - line.top) < 0.7 * line.size and line.width > 4 * line.size


def _phrase(run: Sequence[Piece]) -> Piece:
    first, second, *_ = run
    if _is_initial(first, second):
        whole = replace(second, text=first.text + second.text)
        run = [replace(whole, left=first.left, indices=first.indices + second.indices), *run[2:]]
    longest = max(run, key=lambda piece: piece.width)
    phrase = merged(run, " ".join(piece.text for piece in run).strip())
    return replace(phrase, top=longest.top, bottom=longest.bottom, size=longest.size)
