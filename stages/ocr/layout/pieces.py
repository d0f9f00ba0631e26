"""Lines and groups of lines on the flattened page, and who is next to whom."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

Cells = tuple[tuple[str, ...], ...]
LEVEL = 0.3  # line heights between the middles of two lines that share a baseline
STEPS = 4  # to a line height, in the search for neighbours
MOST_STEPS = 8192


@dataclass(eq=False, slots=True)
class Piece:
    """A line, a paragraph or a ruled table. Text runs to the right and lines follow downwards."""

    left: float
    top: float
    right: float
    bottom: float
    size: float
    """The height of one line."""
    text: str
    indices: tuple[int, ...]
    """Of the boxes that it was made from, in reading order."""
    parts: Sequence["Piece"] = ()
    cells: Cells | None = None

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def middle(self) -> float:
        return (self.top + self.bottom) / 2

    @property
    def centre(self) -> float:
        return (self.left + self.right) / 2

    @property
    def lines(self) -> Sequence["Piece"]:
        return self.parts or (self,)

    def is_level_with(self, other: "Piece", within: float = LEVEL) -> bool:
        return abs(self.middle - other.middle) < within * min(self.size, other.size)

    def overlap(self, other: "Piece") -> float:
        """The width that the two have in common; below zero, the gap between them."""
        return min(self.right, other.right) - max(self.left, other.left)


Row = list[Piece]


def merged(pieces: Sequence[Piece], text: str, parts: Sequence[Piece] = ()) -> Piece:
    return Piece(
        min(piece.left for piece in pieces),
        min(piece.top for piece in pieces),
        max(piece.right for piece in pieces),
        max(piece.bottom for piece in pieces),
        median(piece.size for piece in pieces),
        text,
        tuple(index for piece in pieces for index in piece.indices),
        parts,
    )


def lines_above(lines: Sequence[Piece], reach: float) -> dict[Piece, list[Piece]]:
    """For each line, those in plain view above it, up to `reach` line heights between middles."""
    downwards = sorted(lines, key=lambda line: line.middle)
    seen = _in_view(downwards, [(line.left, line.right) for line in downwards])
    return {
        line: [
            other
            for other in others
            if 0.4 < (line.middle - other.middle) / min(line.size, other.size) < reach
        ]
        for line, others in zip(downwards, seen, strict=True)
    }


def side_by_side(lines: Sequence[Piece]) -> list[tuple[Piece, Piece]]:
    """Each line after its nearest neighbour on the left, if it has one."""
    across = sorted(lines, key=lambda line: line.left)
    usual = median(line.size for line in lines) if lines else 0
    insets = [min(line.size, usual) / 4 for line in across]  # as rows overlap a little
    cores = [(it.top + inset, it.bottom - inset) for it, inset in zip(across, insets, strict=True)]
    pairs = []
    for line, others in zip(across, _in_view(across, cores), strict=True):
        if others := [other for other in others if other.right < line.centre]:
            nearest = max(others, key=lambda it: it.right - 4 * abs(it.middle - line.middle))
            pairs.append((nearest, line))
    return pairs


def _in_view(lines: Sequence[Piece], spans: Sequence[tuple[float, float]]) -> list[list[Piece]]:
    """Paints each line over its span in turn, and gives the earlier ones that it covers."""
    if not lines:
        return []
    origin, end = min(start for start, _ in spans), max(stop for _, stop in spans)
    step = max(median(line.size for line in lines) / STEPS, (end - origin) / MOST_STEPS)
    canvas = [-1] * (int((end - origin) / step) + 2)
    seen = []
    for number, (start, stop) in enumerate(spans):
        first, last = int((start - origin) / step), int((stop - origin) / step) + 1
        seen.append([lines[other] for other in set(canvas[first:last]) if other >= 0])
        canvas[first:last] = [number] * (last - first)
    return seen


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


def chains(pieces: Iterable[Piece], following: dict[Piece, Piece]) -> list[list[Piece]]:
    """Every piece once, in the runs that `following` links."""
    later = set(following.values())
    runs = [[piece] for piece in pieces if piece not in later]
    for run in runs:
        while run[-1] in following:
            run.append(following[run[-1]])
    return runs
