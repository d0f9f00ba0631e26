"""Dividing a page at its gutters, into the regions that are read one after another.

A table has gaps from top to bottom too. What tells a gutter is that the text on one side of it
takes no notice of the text on the other.
"""

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

from streamocr.stages.ocr.layout.facing import Facing, is_gutter
from streamocr.stages.ocr.layout.paragraphs import is_prose, is_surely_prose
from streamocr.stages.ocr.layout.pieces import Piece
from streamocr.stages.ocr.layout.rules import Stroke

DEEPEST = 24  # nesting
MOST_TRIALS = 24  # places at which to try a gutter, in one region
RULED_ROW = 8  # a band between two rules is a table's row, unless it has more lines than this
SET_APART = 1.2  # line heights of space that part a header or footer from the columns


class Band(NamedTuple):
    """What lies between two things that cross a vertical line, and whether it is in columns."""

    pieces: list[Piece]
    divided: bool = False


def regions(
    pieces: Sequence[Piece], pairs: Sequence[Facing], rules: Sequence[Stroke], depth: int = 0
) -> Iterator[tuple[Sequence[Piece], Sequence[Facing]]]:
    """Each with the pairs that lie within it. `rules` are the horizontal ones."""
    trials = {x: _bands(pieces, pairs, rules, x) for x in _places(pieces, pairs) if depth < DEEPEST}
    x = max(trials, key=lambda x: _merit(trials[x], x), default=None)
    if x is None or not any(band.divided for band in trials[x]):
        yield pieces, pairs
        return
    parts = _parts(trials[x], x)
    home = {piece: number for number, part in enumerate(parts) for piece in part}
    inside = defaultdict(list)
    for pair in pairs:
        if home[pair.left.piece] == home[pair.right.piece]:
            inside[home[pair.left.piece]].append(pair)
    for number, part in enumerate(parts):
        yield from regions(part, inside[number], rules, depth + 1)


def _places(pieces: Sequence[Piece], pairs: Sequence[Facing]) -> list[float]:
    """A few vertical lines that pass through the gaps which look most like gutters."""
    left, right = min(it.left for it in pieces), max(it.right for it in pieces)
    central = left + 0.45 * (right - left), left + 0.6 * (right - left)
    gaps = sorted(
        (pair.right.line.left, pair.left.line.right)
        for pair in pairs
        if pair.suggests_gutter or central[0] < pair.right.line.left < central[1]
    )
    shared: list[tuple[float, float, int]] = []  # the stretch that some gaps have in common
    for end, start in gaps:
        if shared and start < shared[-1][1]:
            shared[-1] = max(shared[-1][0], start), shared[-1][1], shared[-1][2] + 1
        elif start < end:
            shared.append((start, end, 1))
    shared.sort(key=lambda stretch: -stretch[2])
    return [(start + end) / 2 for start, end, _ in shared[:MOST_TRIALS]]


def _bands(
    pieces: Sequence[Piece], pairs: Sequence[Facing], rules: Sequence[Stroke], x: float
) -> list[Band]:
    """All the pieces from the top, in bands that begin and end where something crosses `x`."""
    size = median(piece.size for piece in pieces)
    ruled = {rule.at for rule in rules if rule.start + 2 * size < x < rule.end - 2 * size}
    crossing = {piece for piece in pieces if _crosses(piece, x)}
    crossing.update(_section_titles(pieces, x, size))
    edges = sorted(
        [-math.inf, *ruled, *(y for it in crossing for y in (it.top, it.bottom)), math.inf]
    )
    groups, across = defaultdict(list), defaultdict(list)
    for piece in pieces:
        groups[bisect(edges, piece.middle)].append(piece)
    for pair in pairs:
        if pair.left.line.right <= x <= pair.right.line.left:
            across[bisect(edges, pair.right.piece.middle)].append(pair)
    bands = []
    for at, group in sorted(groups.items()):
        top, bottom = edges[at - 1 : at + 1]
        is_row = top in ruled and bottom in ruled and len(across[at]) <= RULED_ROW
        if is_row or not crossing.isdisjoint(group) or not is_gutter(across[at], *_sides(group, x)):
            bands.append(Band(group))
        else:
            bands += _trimmed(group, across[at], top, bottom)
    return [band._replace(divided=band.divided and all(_sides(band.pieces, x))) for band in bands]


def _crosses(piece: Piece, x: float) -> bool:
    """One overlong line in a paragraph does not end a gutter."""
    if not piece.left < x < piece.right:
        return False
    return not is_surely_prose(piece) or sum(line.left < x < line.right for line in piece.parts) > 1


def _section_titles(pieces: Sequence[Piece], x: float, size: float) -> Iterator[Piece]:
    """A large heading may be too short to cross the gutter, but both columns stop for it."""
    left, right = _sides(pieces, x)
    large = [it for it in left if it.right < x and it.size > 1.35 * size and not it.parts]
    for title in large[:MOST_TRIALS]:
        above = min((title.top - it.bottom for it in right if it.top < title.bottom), default=-1)
        resumed, beside = (
            min((it.top - title.bottom for it in side if it.top > title.middle), default=math.inf)
            for side in (left, right)
        )
        if 0 < above < 5 * size and resumed < 1.5 * size and abs(beside - resumed) < size / 2:
            yield title


def _sides(pieces: Sequence[Piece], x: float) -> tuple[list[Piece], list[Piece]]:
    return [it for it in pieces if it.centre < x], [it for it in pieces if it.centre >= x]


def _trimmed(
    pieces: Sequence[Piece], pairs: Sequence[Facing], top: float, bottom: float
) -> list[Band]:
    """Parts the columns from a header, a footer, a wide table or the heading of what follows."""
    pieces = sorted(pieces, key=lambda piece: piece.top)
    counts = _outlying([(it.top, it.bottom, it) for it in pieces], top)
    head = next((count for count in counts if _is_one_part(pieces[:count], pairs)), 0)
    rest = sorted(pieces[head:], key=lambda piece: -piece.bottom)
    counts = _outlying([(-it.bottom, -it.top, it) for it in rest], -bottom)
    foot = next((count for count in counts if _is_one_part(rest[:count], pairs)), 0)
    return [Band(pieces[:head]), Band(rest[foot:], divided=True), Band(rest[:foot])]


def _is_one_part(pieces: Sequence[Piece], pairs: Sequence[Facing]) -> bool:
    """A line or two, or rows that go right across."""
    if abs(pieces[0].middle - pieces[-1].middle) < 2.5 * pieces[0].size:
        return True
    own = set(pieces)
    in_step = [pair.in_step for pair in pairs if pair.left.piece in own]
    return sum(in_step) >= max(0.9 * len(in_step), 2)


def _outlying(spans: Sequence[tuple[float, float, Piece]], edge: float) -> list[int]:
    """Numbers of first pieces, before any prose, that stand clear of the rest; clearest first."""
    size = median(piece.size for *_, piece in spans)
    least = min(max(spans[0][0] - edge, size / 2), SET_APART * size)
    gaps, reached = {}, spans[0][0]
    for at, (start, end, piece) in enumerate(spans):
        if start - reached > least:
            gaps[at] = start - reached
        if is_prose(piece) or piece.cells:
            break
        reached = max(reached, end)
    else:
        gaps = {at: gap for at, gap in gaps.items() if at < len(spans) / 8}
    return sorted(gaps, key=lambda at: -gaps[at])[:3]


def _merit(bands: Sequence[Band], x: float) -> tuple[int, float]:
    """The gutter that divides the most text is the outermost. Of equals, take the middle one."""
    largest = max((band.pieces for band in bands if band.divided), key=_weight, default=[])
    return _weight(largest), -abs(sum(1 if piece.centre < x else -1 for piece in largest))


def _weight(pieces: Sequence[Piece]) -> int:
    return sum(len(piece.indices) for piece in pieces)


def _parts(bands: Sequence[Band], x: float) -> list[list[Piece]]:
    """A lesser band is left whole for now, as it may lie within a column of another gutter."""
    least = max(_weight(band.pieces) for band in bands if band.divided) / 2
    parts: list[list[Piece]] = [[]]
    for pieces, divided in bands:
        if divided and _weight(pieces) >= least:
            parts += [*_sides(pieces, x), []]
        else:
            parts[-1] += pieces
    return list(filter(None, parts))
