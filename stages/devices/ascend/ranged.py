"""Shape-range models and single operators, whose output shapes only a run can tell."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import ExitStack

import numpy as np

from streamocr.stages.devices.ascend.description import Description
from streamocr.stages.devices.ascend.memory import (
    DeviceBuffer,
    data_buffer,
    dataset,
    shape_of,
    tensor_description,
)
from streamocr.stages.devices.ascend.runtime import call, create, raw
from streamocr.stages.devices.ascend.stream import Stream
from streamocr.stages.devices.host import HostSlot
from streamocr.stages.errors import ModelError
from streamocr.stages.models.model import Model, Operator, kind_of
from streamocr.stages.shapes.tensors import Shape, Tensors

ON_THE_BOARD = 0  # the run mode in which there is no separate host


class _BlockingLane(ABC):
    """Only blocking calls are documented for these, so the slots share the device's buffers."""

    def __init__(self, stream: Stream, model: Model) -> None:
        self.signature = model.signature
        self.close = stream.close
        self._stream = stream
        self._guess = model.output_bytes

    def new_slot(self) -> HostSlot:
        return HostSlot(
            self.signature, lambda feeds: self._stream.attempt(lambda: self._run(feeds))
        )

    @abstractmethod
    def _run(self, inputs: Tensors) -> Tensors: ...


class RangedLane(_BlockingLane):
    def __init__(self, stream: Stream, model: Model, description: Description) -> None:
        super().__init__(stream, model)
        self.signature = description.signature()
        owner, self._ports = stream.memory, description.outputs
        self._inputs = {it.name: DeviceBuffer(owner, it.size) for it in description.ports}
        self._outputs = [DeviceBuffer(owner, it.size or self._guess) for it in self._ports.values()]
        self._input_set = dataset(owner, self._inputs.values())
        self._output_set = dataset(owner, self._outputs)

    def _run(self, inputs: Tensors) -> Tensors:
        for index, (name, buffer) in enumerate(self._inputs.items()):
            buffer.write(inputs[name])
            with ExitStack() as owner:
                given = tensor_description(owner, inputs[name].dtype.name, inputs[name].shape)
                call("mdl.set_dataset_tensor_desc", self._input_set, given, index)
        call("mdl.execute", self._stream.model_id, self._input_set, self._output_set)
        outputs = {}
        for index, (name, port) in enumerate(self._ports.items()):
            reported = create("mdl.get_dataset_tensor_desc", self._output_set, index)
            outputs[name] = self._outputs[index].read(_true_shape(reported), port.dtype)
        return outputs


class OperatorLane(_BlockingLane):
    def __init__(self, stream: Stream, model: Model, operator: Operator) -> None:
        super().__init__(stream, model)
        owner, self._operator = stream.memory, operator
        self._inputs = {name: DeviceBuffer(owner, 0) for name in self.signature.inputs}
        self._outputs = {name: DeviceBuffer(owner, 0) for name in operator.outputs}
        self._on_the_board = call("rt.get_run_mode") == ON_THE_BOARD
        self._attributes = create("op.create_attr")
        owner.callback(raw, "op.destroy_attr", self._attributes)
        for name, value in operator.attributes.items():
            call(f"op.set_attr_{kind_of(value)}", self._attributes, name, value)

    def _run(self, inputs: Tensors) -> Tensors:
        kind, dtypes, _ = self._operator
        with ExitStack() as owner:
            given = []
            for name, buffer in self._inputs.items():
                buffer.write(inputs[name])
                given.append(_named(owner, name, inputs[name].dtype.name, inputs[name].shape))
            made = {}
            for name, inferred in self._inferred(owner, given, inputs).items():
                itemsize = np.dtype(dtypes[name]).itemsize
                most = _largest_shape(inferred, self._guess // itemsize)
                self._outputs[name].reserve(math.prod(most) * itemsize)
                made[name] = _named(owner, name, dtypes[name], most)
            sides = given, _handles(self._inputs), list(made.values()), _handles(self._outputs)
            with self._stream.queueing() as stream:
                call("op.execute_v2", kind, *sides, self._attributes, stream)
            return {
                name: self._outputs[name].read(_true_shape(description), dtypes[name])
                for name, description in made.items()
            }

    def _inferred(self, owner: ExitStack, given: list[int], inputs: Tensors) -> dict[str, int]:
        kind, dtypes, _ = self._operator
        values = _handles(self._inputs)
        if not self._on_the_board:  # the host infers, and may need the values for it
            tensors = (inputs[name] for name in self._inputs)
            values = [data_buffer(owner, it.ctypes.data, it.nbytes) for it in tensors]
        made = {name: _named(owner, name, dtype, [-2]) for name, dtype in dtypes.items()}
        call("op.infer_shape", kind, given, values, len(made), [*made.values()], self._attributes)
        return made


def _named(owner: ExitStack, name: str, dtype: str, shape: Shape | list[int]) -> int:
    description = tensor_description(owner, dtype, shape)
    raw("set_tensor_desc_name", description, name)
    return description


def _handles(buffers: Mapping[str, DeviceBuffer]) -> list[int]:
    return [buffer.handle for buffer in buffers.values()]


def _largest_shape(inferred: int, guess: int) -> Shape:
    """An exact shape, or the top of its range. With no bound or no rank, `guess` elements."""
    shape = shape_of(inferred)
    if shape is None:
        return (guess,)
    most = [
        call("get_tensor_desc_dim_range", inferred, axis, 2)[1] if dim == -1 else dim
        for axis, dim in enumerate(shape)
    ]
    if -1 in most:
        most[most.index(-1)] = max(guess // max(abs(math.prod(most)), 1), 1)
    return tuple(map(abs, most))


def _true_shape(description: int) -> Shape:
    shape = shape_of(description)
    if shape is None or -1 in shape:
        raise ModelError("the device did not report an output's shape")
    return shape
