"""Gears for any model: tensors are padded with zeros to the smallest gear that holds them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from streamocr.stages.errors import InputError, ModelError
from streamocr.stages.shapes.gearbox import Layout, Tile
from streamocr.stages.shapes.tensors import Array, Axis, Shape, Shapes, Signature, spelled

Cell: TypeAlias = tuple[tuple[str, Shape], ...]
"""Each input's name and shape, without the batch axis if there is one."""

UNBOUNDED_BATCH = 16


class Given(NamedTuple):
    """One tensor of a request, known by its input's name or position."""

    key: str | int
    dtype: str
    shape: Shape
    span: tuple[int, int] | None = None
    """The least and greatest value, of whole numbers."""

    @classmethod
    def of(cls, key: str | int, tensor: Array) -> Self:
        whole = tensor.dtype.kind in "iu"
        span = (int(tensor.min(initial=0)), int(tensor.max(initial=0))) if whole else None
        return cls(key, tensor.dtype.name, tensor.shape, span)

    def goes_into(self, dtype: str) -> bool:
        if self.span and np.dtype(dtype).kind in "iu":
            return np.iinfo(dtype).min <= self.span[0] and self.span[1] <= np.iinfo(dtype).max
        return np.can_cast(self.dtype, dtype, "same_kind")


class TensorGear(NamedTuple):
    cell: Cell
    batch: int
    batched: bool

    @property
    def pixels(self) -> int:
        return self.batch * _elements(self.cell)

    @property
    def shapes(self) -> Shapes:
        return {name: (self.batch,) * self.batched + shape for name, shape in self.cell}

    def row(self, tensor: Array, number: int) -> Array:
        if self.batched and tensor.shape[:1] != (self.batch,):
            problem = f"gear {self} gave an output of shape {tensor.shape}"
            raise InputError(f"batched needs a row for each request, but {problem}", "failed")
        return tensor[number, ...] if self.batched else tensor

    def __str__(self) -> str:
        return spelled(self.shapes)


@dataclass(frozen=True)
class TensorGears:
    """If `batched`, the first axis of every input and output counts requests."""

    signature: Signature
    batched: bool = False

    @cached_property
    def _batches(self) -> dict[Cell, list[int]]:
        """The smallest cell first."""
        batches: dict[Cell, list[int]] = {}
        for gear in self.signature.gears:
            cell = tuple((name, gear[name][self.batched :]) for name in self.signature.inputs)
            counts = {shape[0] for shape in gear.values()} if self.batched else {1}
            if len(counts) > 1:
                raise ModelError(f"batched: the first axes of gear {spelled(gear)} differ")
            batches.setdefault(cell, []).extend(counts)
        return {cell: sorted(batches[cell]) for cell in sorted(batches, key=_elements)}

    def fitted(self, signature: Signature) -> Self:
        # A converted model forgets its ranges' bounds, and which of its fixed axes may be padded.
        inputs = self.signature.inputs or signature.inputs
        fitted = replace(self, signature=Signature(inputs, signature.gears))
        if self.batched and not all(spec.axes for spec in inputs.values()):
            raise ModelError("batched: an input of the model has no first axis")
        fitted._batches  # noqa: B018  # wrong gears fail the start, and not each input
        return fitted

    def batches_of(self, cell: Cell) -> Sequence[int]:
        if self._batches or not self.batched:
            return self._batches.get(cell, (1,))
        low, high = next(iter(self.signature.inputs.values())).axes[0]
        return range(low, (high or UNBOUNDED_BATCH) + 1)

    def gear(self, cell: Cell, batch: int) -> TensorGear:
        return TensorGear(cell, batch, self.batched)

    def lay_out(self, wanted: tuple[Given, ...]) -> Layout:
        """The layout's size names the tensors in the order given. They are never cut."""
        names = list(self.signature.inputs)
        positions: dict[object, str] = dict(enumerate(names))
        keys = [positions.get(given.key, str(given.key)) for given in wanted]
        if sorted(keys) != sorted(names):
            raise InputError(f"the model's inputs are {names}, not {keys}", "unsupported")
        shapes = {key: self._checked(key, it) for key, it in zip(keys, wanted, strict=True)}
        size = tuple(shapes.items())
        return Layout(size, self._cell_for(shapes), (Tile(0, 0, 1, _elements(size)),))

    def _axes(self, name: str) -> tuple[Axis, ...]:
        return self.signature.inputs[name].axes[self.batched :]

    def _checked(self, name: str, given: Given) -> Shape:
        dtype, axes = self.signature.inputs[name].dtype, self._axes(name)
        if not given.goes_into(dtype):
            values = " from {} to {}".format(*given.span) if given.span else ""
            problem = f"input '{name}' takes {dtype}, not {given.dtype}{values}"
            raise InputError(problem, "unsupported")
        shape = (1,) * (len(given.shape) == len(axes) - 1) + given.shape
        if len(shape) != len(axes) or any(
            axis.dim not in (-1, length) for axis, length in zip(axes, shape, strict=True)
        ):
            wanted, got = spelled({name: axes}), spelled({name: given.shape})
            raise InputError(f"the model takes {wanted}, not {got}", "unsupported")
        return shape

    def _cell_for(self, shapes: Shapes) -> Cell:
        for cell in self._batches:
            if all(np.less_equal(shapes[name], room).all() for name, room in cell):
                return cell
        ranges = {name: self._axes(name) for name in self.signature.inputs}
        if self._batches:
            raise InputError(f"no gear holds {spelled(shapes)}", "too_large")
        if not all(all(map(Axis.holds, axes, shapes[name])) for name, axes in ranges.items()):
            raise InputError(f"{spelled(shapes)} is outside {spelled(ranges)}", "outside")
        return tuple((name, shapes[name]) for name in ranges)


def _elements(cell: Cell) -> int:
    return sum(math.prod(shape) for _, shape in cell)
