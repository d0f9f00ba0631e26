"""What a loaded `.om` says of itself: its inputs, outputs and gears."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import islice, permutations
from typing import Any, NamedTuple

import numpy as np

from streamocr.stages.devices.ascend.runtime import DTYPE_NAMES, call, create, raw, release
from streamocr.stages.errors import ModelError
from streamocr.stages.models.model import Model
from streamocr.stages.shapes.profiles import filled
from streamocr.stages.shapes.tensors import Axis, Shapes, Signature, TensorSpec

SELECTOR = "ascend_mbatch_shape_data"
EVERY_INPUT = -1
MOST_INPUTS_TO_ORDER = 6


class Port(NamedTuple):
    name: str
    dtype: str
    dims: tuple[int, ...]
    size: int
    """Bytes for the largest gear, or 0 where a range has no bound."""


class CompiledGear(NamedTuple):
    """`setter` chooses it, given the model, the dataset, the selector's index and `arguments`."""

    shapes: Shapes
    setter: str | None = None
    arguments: Sequence[object] = ()


class Description:
    """Outputs take the model's names by position, since ATC renames them."""

    def __init__(self, owner: ExitStack, model_id: int, model: Model) -> None:
        self._model = model
        self._handle = create("mdl.create_desc")
        owner.callback(release, "mdl.destroy_desc", self._handle)
        call("mdl.get_desc", self._handle, model_id)
        self.ports = list(self._ports("input"))
        """The inputs and, among them, the selector of a model with gears."""
        self.inputs = {port.name: port for port in self.ports if port.name != SELECTOR}
        ports = list(self._ports("output"))
        names = model.outputs or [port.name.split(":", 2)[-1] for port in ports]  # node:port:name
        if len(set(names)) < len(ports):
            names = [port.name for port in ports]
        self.outputs = dict(zip(names, ports, strict=True))
        self.selector: int | None = None
        if len(self.inputs) < len(self.ports):
            self.selector = call("mdl.get_input_index_by_name", self._handle, SELECTOR)
        self.gears = list(self._gears())

    def signature(self) -> Signature:
        if self.gears:
            dtypes = {name: port.dtype for name, port in self.inputs.items()}
            return Signature.geared(dtypes, [gear.shapes for gear in self.gears])
        axes = self._axes()
        return Signature(
            {name: TensorSpec(it.dtype, axes[name]) for name, it in self.inputs.items()}
        )

    def current_outputs(self) -> Shapes:
        """For the gear that was last set on this load of the model, whether or not it has run."""
        return {
            name: _dims(call("mdl.get_cur_output_dims", self._handle, index))
            for index, name in enumerate(self.outputs)
        }

    def _ports(self, kind: str) -> Iterator[Port]:
        for index in range(raw(f"mdl.get_num_{kind}s", self._handle)):
            dims = call(f"mdl.get_{kind}_dims", self._handle, index)
            # A name of over 127 characters arrives as a stand-in.
            name = raw("mdl.get_tensor_real_name", self._handle, dims["name"])
            code = raw(f"mdl.get_{kind}_data_type", self._handle, index)
            if code not in DTYPE_NAMES:
                raise ModelError(f"{kind} '{name}' has element type {code}, which NumPy lacks")
            size = raw(f"mdl.get_{kind}_size_by_index", self._handle, index)
            yield Port(name, DTYPE_NAMES[code], _dims(dims), size)

    def _axes(self) -> Mapping[str, tuple[Axis, ...]]:
        return {name: tuple(map(Axis.of, port.dims)) for name, port in self.inputs.items()}

    def _gears(self) -> Iterator[CompiledGear]:
        """A static model has one, and a shape-range model none."""
        if self.selector is None:
            if all(dim >= 0 for port in (*self.ports, *self.outputs.values()) for dim in port.dims):
                yield CompiledGear({name: port.dims for name, port in self.inputs.items()})
        elif count := call("mdl.get_input_dynamic_gear_count", self._handle, EVERY_INPUT):
            joined = call("mdl.get_input_dynamic_dims", self._handle, EVERY_INPUT, count)
            for shapes, dims in zip(self._parted(joined), joined, strict=True):
                yield CompiledGear(shapes, "mdl.set_input_dynamic_dims", [dims])
        else:
            batches = call("mdl.get_dynamic_batch", self._handle)
            for batch in batches["batch"][: batches["batchCount"]]:
                yield CompiledGear(self._each_with([batch]), "mdl.set_dynamic_batch_size", [batch])
            sizes = call("mdl.get_dynamic_hw", self._handle, EVERY_INPUT)
            for size in sizes["hw"][: sizes["hwCount"]]:
                yield CompiledGear(self._each_with(size), "mdl.set_dynamic_hw_size", size)

    def _parted(self, joined: Sequence[Mapping[str, Any]]) -> list[Shapes]:
        """A gear joins the inputs in the order of ATC's `--input_shape`, which the file lacks."""
        known = list(self._model.signature.inputs or self._model.input_order)
        guesses = permutations(self.inputs) if len(self.inputs) <= MOST_INPUTS_TO_ORDER else ()
        orders: Iterable[Sequence[str]] = [known] if set(known) == set(self.inputs) else guesses
        readings = ([self._split(_dims(dims), order) for dims in joined] for order in orders)
        fitting = list(filter(self._fits, readings))
        if not fitting or any(gears != fitting[0] for gears in fitting):
            raise ModelError(
                f"{self._model.path} does not say in which order its gears list its inputs; "
                "give the scope the input_shape that atc was given"
            )
        return fitting[0]

    def _split(self, dims: Sequence[int], order: Sequence[str]) -> Shapes:
        rest = iter(dims)
        return {name: tuple(islice(rest, len(self.inputs[name].dims))) for name in order}

    def _fits(self, gears: Sequence[Shapes]) -> bool:
        return all(
            all(dim in (-1, length) for dim, length in zip(port.dims, gear[name], strict=True))
            and math.prod(gear[name]) * np.dtype(port.dtype).itemsize <= port.size
            for gear in gears
            for name, port in self.inputs.items()
        )

    def _each_with(self, values: Sequence[int]) -> Shapes:
        return {
            name: filled({name: axes}, values if -1 in self.inputs[name].dims else ())[name]
            for name, axes in self._axes().items()
        }


def _dims(dims: Mapping[str, Any]) -> tuple[int, ...]:
    return tuple(dims["dims"][: dims["dimCount"]])
