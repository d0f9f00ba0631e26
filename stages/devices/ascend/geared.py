"""A model with gears, or a static one: asynchronous copies and execution from pooled buffers."""

import math
from typing import NamedTuple

from streamocr.stages.devices.ascend.description import CompiledGear, Description
from streamocr.stages.devices.ascend.memory import PinnedBuffer, dataset
from streamocr.stages.devices.ascend.runtime import call
from streamocr.stages.devices.ascend.stream import Stream
from streamocr.stages.shapes.tensors import Shapes


class _Known(NamedTuple):
    gear: CompiledGear
    outputs: Shapes


class GearedLane:
    def __init__(self, stream: Stream, description: Description) -> None:
        self.stream, self.description = stream, description
        self.signature = description.signature()
        self.close = stream.close
        self._known: dict[frozenset[object], _Known] = {}

    def new_slot(self) -> "_Slot":
        slot = _Slot(self)
        # Output dims answer for the gear last set on the model, so they are noted before any run.
        for gear in () if self._known else self.description.gears:
            slot.set_gear(gear)
            outputs = self.description.current_outputs()
            self._known[frozenset(gear.shapes.items())] = _Known(gear, outputs)
        return slot

    def known(self, shapes: Shapes) -> _Known:
        return self._known[frozenset(shapes.items())]


class _Slot:
    """Has its own datasets and selector: setting a gear writes to the device at once.

    The buffers are those of the largest gear, since a model with gears checks no sizes.
    """

    _bound: _Known

    def __init__(self, lane: GearedLane) -> None:
        self._lane, self._stream = lane, lane.stream
        owner, model = lane.stream.memory, lane.description
        self._inputs = {it.name: PinnedBuffer(owner, it.size, it.dtype) for it in model.ports}
        self._outputs = {
            name: PinnedBuffer(owner, port.size, port.dtype) for name, port in model.outputs.items()
        }
        self._input_set = dataset(owner, self._inputs.values())
        self._output_set = dataset(owner, self._outputs.values())
        self.inputs = {name: self._inputs[name].array for name in model.inputs}
        self.outputs = {name: buffer.array for name, buffer in self._outputs.items()}

    def bind(self, shapes: Shapes) -> Shapes:
        """The card learns of it in `run`, so that only the lane's thread ever uses the model."""
        self._bound = self._lane.known(shapes)
        return self._bound.outputs

    def run(self) -> None:
        self._stream.attempt(self._run)

    def reported_shapes(self) -> Shapes:
        return self._bound.outputs

    def set_gear(self, gear: CompiledGear) -> None:
        if gear.setter:
            selector = self._lane.description.selector
            call(gear.setter, self._stream.model_id, self._input_set, selector, *gear.arguments)

    def _run(self) -> None:
        gear, outputs = self._bound
        self.set_gear(gear)
        with self._stream.queueing() as stream:
            for name, shape in gear.shapes.items():
                self._inputs[name].queue_upload(math.prod(shape), stream)
            model_id = self._stream.model_id
            call("mdl.execute_async", model_id, self._input_set, self._output_set, stream)
            for name, shape in outputs.items():
                self._outputs[name].queue_download(math.prod(shape), stream)
