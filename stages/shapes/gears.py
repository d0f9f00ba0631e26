"""Gears for pictures, and how a picture of any size is laid onto them."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple, Self

from streamocr.stages.errors import ModelError
from streamocr.stages.shapes.gearbox import Layout, Tile
from streamocr.stages.shapes.tensors import Array, Shapes, Signature

INPUT = "pixels"
CHANNELS = 3
# Tiles start on multiples of the networks' coarsest stride, so their outputs line up.
ALIGNMENT = 32
MOST_STRETCH = 2  # of one side against the other; past it, letters lose their shape


class Size(NamedTuple):
    height: int
    width: int


class Wanted(NamedTuple):
    """The size at which a model should see a picture.

    A side may shrink by up to `squeeze` of its length to fit a smaller gear, which is cheaper than
    padding to the next.
    """

    height: int
    width: int
    squeeze: float = 0.0


class Gear(NamedTuple):
    batch: int
    height: int
    width: int

    @property
    def pixels(self) -> int:
        return self.batch * self.height * self.width

    @property
    def shapes(self) -> Shapes:
        return {INPUT: (*self, CHANNELS)}

    def row(self, tensor: Array, number: int) -> Array:
        return tensor[number, ...]

    def __str__(self) -> str:
        return f"{self.batch}x{self.height}x{self.width}"


def grid(
    heights: Sequence[int],
    widths: Sequence[int],
    batches: Sequence[int] = (1,),
    batch_pixels: int = 0,
) -> tuple[Gear, ...]:
    """Every height with every width, in the smallest batch and in each within `batch_pixels`."""
    gears = (Gear(batch, *cell) for cell in product(heights, widths) for batch in batches)
    return tuple(g for g in gears if g.pixels <= batch_pixels or g.batch == min(batches))


@dataclass(frozen=True)
class Gears:
    """A picture takes the smallest gear that holds it, or tiles that share `overlap` pixels."""

    all: Sequence[Gear]
    overlap: int = 0

    @cached_property
    def _batches(self) -> dict[Size, list[int]]:
        batches: dict[Size, list[int]] = {}
        for batch, *cell in sorted(self.all, key=lambda gear: (*gear[1:], gear.batch)):
            batches.setdefault(Size(*cell), []).append(batch)
        return batches

    def signature(self, pixel_type: str) -> Signature:
        return Signature.geared({INPUT: pixel_type}, [gear.shapes for gear in self.all])

    def fitted(self, signature: Signature) -> Self:
        if list(signature.inputs) != [INPUT]:
            raise ModelError(
                f"the model's input is '{', '.join(signature.inputs)}' and not '{INPUT}': "
                "convert the graph that `streamocr prepare` names, not the original"
            )
        found = tuple(Gear(*shapes[INPUT][:3]) for shapes in signature.gears)
        return replace(self, all=found or self.all)

    def batches_of(self, cell: Size) -> Sequence[int]:
        return self._batches[cell]

    def gear(self, cell: Size, batch: int) -> Gear:
        return Gear(batch, *cell)

    def lay_out(self, wanted: Wanted) -> Layout:
        widest = {cell.height: cell.width for cell in self._batches}
        needed = min(wanted.width * (1 - wanted.squeeze), max(widest.values()))
        layout = self._laid_out(wanted, [side for side in widest if widest[side] >= needed])
        if len(layout.tiles) == 1:
            return layout
        # Taller gears may be narrower, and still cover it with fewer pixels.
        layouts = (layout, self._laid_out(wanted, list(widest)))
        return min(layouts, key=lambda it: len(it.tiles) * math.prod(it.cell))

    def _laid_out(self, wanted: Wanted, heights: Sequence[int]) -> Layout:
        height, cell_height, tops = self._cut(wanted.height, wanted.squeeze, heights)
        widths = [cell.width for cell in self._batches if cell.height == cell_height]
        width, cell_width, lefts = self._cut(wanted.width, wanted.squeeze, widths)
        tiles = tuple(
            Tile(top, left, min(cell_height, height - top), min(cell_width, width - left))
            for top, left in product(tops, lefts)
        )
        return Layout(Size(height, width), Size(cell_height, cell_width), tiles)

    def _cut(self, length: int, squeeze: float, sides: Sequence[int]) -> tuple[int, int, range]:
        """Along one axis: the final length, the gear's side, and where the tiles start."""
        above = bisect_left(sides, length)
        exact = above < len(sides) and sides[above] == length
        if above and not exact and sides[above - 1] >= length * (1 - squeeze):
            return sides[above - 1], sides[above - 1], range(1)
        if above < len(sides):
            return length, sides[above], range(1)
        overlap = min(self.overlap, sides[-1] // 2)
        longest_step = max((sides[-1] - overlap) // ALIGNMENT, 1) * ALIGNMENT
        count = math.ceil((length - overlap) / longest_step)
        step = math.ceil((length - overlap) / count / ALIGNMENT) * ALIGNMENT
        side = sides[min(bisect_left(sides, step + overlap), len(sides) - 1)]
        return length, side, range(0, length - side + step, step)


class NearestGears(Gears):
    """Ascend's rule for detection: stretch to the gear whose long side is nearest, never tile."""

    def lay_out(self, wanted: Wanted) -> Layout:
        cell = min(
            self._batches,
            key=lambda cell: (
                abs(max(cell) - max(wanted[:2])),
                max(cell),
                abs(cell.width / cell.height - wanted.width / wanted.height),
            ),
        )
        most = MOST_STRETCH * min(cell.height / wanted.height, cell.width / wanted.width)
        sides = zip(cell, wanted[:2], strict=True)
        size = Size(*(min(room, math.ceil(side * most)) for room, side in sides))
        return Layout(size, cell, (Tile(0, 0, *size),))
