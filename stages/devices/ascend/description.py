"""What a loaded `.om` says of itself: its inputs, outputs and gears."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import islice
from typing import Any, NamedTuple

from stages.devices.ascend.runtime import DTYPE_NAMES, call, create, raw, release
from stages.errors import ModelError
from stages.shapes.profiles import filled
from stages.shapes.tensors import Axis, Shapes, Signature, TensorSpec

SELECTOR = "ascend_mbatch_shape_data"
EVERY_INPUT = -1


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
    """Outputs take `output_names` by position, since ATC renames them."""

    def __init__(self, owner: ExitStack, model_id: int, output_names: Sequence[str]) -> None:
        self._handle = create("mdl.create_desc")
        owner.callback(release, "mdl.destroy_desc", self._handle)
        call("mdl.get_desc", self._handle, model_id)
        self.ports = list(self._ports("input"))
        """The inputs and, among them, the selector of a model with gears."""
        self.inputs = {port.name: port for port in self.ports if port.name != SELECTOR}
        ports = list(self._ports("output"))
        names = output_names or [port.name.split(":", 2)[-1] for port in ports]  # node:port:name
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
            for dims in call("mdl.get_input_dynamic_dims", self._handle, EVERY_INPUT, count):
                yield CompiledGear(self._parted(dims), "mdl.set_input_dynamic_dims", [dims])
        else:
            batches = call("mdl.get_dynamic_batch", self._handle)
            for batch in batches["batch"][: batches["batchCount"]]:
                yield CompiledGear(self._each_with([batch]), "mdl.set_dynamic_batch_size", [batch])
            sizes = call("mdl.get_dynamic_hw", self._handle, EVERY_INPUT)
            for size in sizes["hw"][: sizes["hwCount"]]:
                yield CompiledGear(self._each_with(size), "mdl.set_dynamic_hw_size", size)

    def _parted(self, joined: Mapping[str, Any]) -> Shapes:
        """A gear lists every axis of every input, one after another."""
        dims = iter(_dims(joined))
        return {name: tuple(islice(dims, len(port.dims))) for name, port in self.inputs.items()}

    def _each_with(self, values: Sequence[int]) -> Shapes:
        return {
            name: filled({name: axes}, values if -1 in self.inputs[name].dims else ())[name]
            for name, axes in self._axes().items()
        }


def _dims(dims: Mapping[str, Any]) -> tuple[int, ...]:
    return tuple(dims["dims"][: dims["dimCount"]])
