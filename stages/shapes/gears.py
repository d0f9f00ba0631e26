"""Gears, the static input shapes of a model, and how work of any size is laid onto them."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

CHANNELS = 3
# Tiles start on multiples of the networks' coarsest stride, so their outputs line up.
ALIGNMENT = 32


class Size(NamedTuple):
    height: int
    width: int


class Gear(NamedTuple):
    batch: int
    height: int
    width: int

    @property
    def pixels(self) -> int:
        return self.batch * self.height * self.width

    @property
    def dims(self) -> tuple[int, int, int, int]:
        return (*self, CHANNELS)

    def __str__(self) -> str:
        return f"{self.batch}x{self.height}x{self.width}"


class Tile(NamedTuple):
    """A window on the resized sample."""

    top: int
    left: int
    height: int
    width: int


class Layout(NamedTuple):
    """A sample resized to `size` and cut into tiles, each of which fits a `cell` of a gear."""

    size: Size
    cell: Size
    tiles: tuple[Tile, ...]


@dataclass(frozen=True)
class Gears:
    """Every height with every width, in each batch size that stays within `batch_pixels`.

    The sequences are ascending. A side shrinks by up to `squeeze` of its length to fit a smaller
    gear, which is cheaper than padding to the next. Tiles share at least `overlap` pixels.
    """

    heights: Sequence[int]
    widths: Sequence[int]
    batches: Sequence[int] = (1,)
    batch_pixels: int = 0
    squeeze: float = 0.0
    overlap: int = 0

    @cached_property
    def all(self) -> tuple[Gear, ...]:
        cells = (Size(*sides) for sides in product(self.heights, self.widths))
        return tuple(Gear(batch, *cell) for cell in cells for batch in self.batches_of(cell))

    @cached_property
    def largest(self) -> Gear:
        return max(self.all, key=lambda gear: gear.pixels)

    def batches_of(self, cell: Size) -> Sequence[int]:
        most = self.batch_pixels // (cell.height * cell.width)
        return self.batches[: max(bisect_right(self.batches, most), 1)]

    def for_count(self, cell: Size, count: int) -> Gear:
        """The largest batch that `count` tiles fill, or else the smallest there is."""
        batches = self.batches_of(cell)
        return Gear(batches[max(bisect_right(batches, count) - 1, 0)], *cell)

    def lay_out(self, wanted: Size) -> Layout:
        """Depends on `wanted` alone, so a result never depends on what shared its batch."""
        height, cell_height, tops = self._cut(wanted.height, self.heights)
        width, cell_width, lefts = self._cut(wanted.width, self.widths)
        tiles = tuple(
            Tile(top, left, min(cell_height, height - top), min(cell_width, width - left))
            for top, left in product(tops, lefts)
        )
        return Layout(Size(height, width), Size(cell_height, cell_width), tiles)

    def _cut(self, length: int, sides: Sequence[int]) -> tuple[int, int, range]:
        """Along one axis: the final length, the gear's side, and where the tiles start."""
        above = bisect_left(sides, length)
        exact = above < len(sides) and sides[above] == length
        if above and not exact and sides[above - 1] >= length * (1 - self.squeeze):
            return sides[above - 1], sides[above - 1], range(1)
        if above < len(sides):
            return length, sides[above], range(1)
        overlap = min(self.overlap, sides[-1] // 2)
        longest_step = max((sides[-1] - overlap) // ALIGNMENT, 1) * ALIGNMENT
        count = math.ceil((length - overlap) / longest_step)
        step = math.ceil((length - overlap) / count / ALIGNMENT) * ALIGNMENT
        side = sides[min(bisect_left(sides, step + overlap), len(sides) - 1)]
        return length, side, range(0, length - side + step, step)
