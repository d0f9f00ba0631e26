"""Running a model."""

import numpy as np

from .._core import codes, tasks
from .._core.checks import AclError, Check, flag, refusal
from .._core.machine import machine
from .._core.memory import Span
from .._core.model import Gear, Model, Port, Shape
from .._core.shapes import within
from .._core.stream import Mark, Stream
from .buffers import DataBuffer
from .datasets import Dataset
from .entry import call, refuse_in_callback
from .loading import model_in_context
from .memory import allocate
from .pointers import check_padding, device_span
from .streams import drain

STATIC_SLACK = 64  # bytes by which a static model's buffer may be short


@call()
def execute(model_id: int, inputs: int, outputs: int):
    model = model_in_context(model_id)
    if not model.executing.acquire(blocking=False):
        raise refusal(Check.MODEL_SHARED, codes.GE_FAILURE, "another thread is executing the model")
    try:
        model.own_stream = model.own_stream or Stream(model.context)
        Request(model, inputs, outputs, model.own_stream).queue()
        drain(model.own_stream, hold_gil=machine.settings.hold_gil)
        model.own_stream.take_error()
    finally:
        model.executing.release()


@call()
def execute_async(model_id: int, inputs: int, outputs: int, stream: int):
    Request(model_in_context(model_id), inputs, outputs, machine.stream(stream)).queue()


class Request:
    def __init__(self, model: Model, inputs: int, outputs: int, stream: Stream) -> None:
        refuse_in_callback("queue work")
        self.model, self.stream = model, stream
        self.asynchronous = stream is not model.own_stream
        self.inputs, self.outputs = machine.get(inputs, Dataset), machine.get(outputs, Dataset)
        self.input_buffers = _buffers(self.inputs, model.all_inputs)
        self.output_buffers = _buffers(self.outputs, model.outputs)

    def queue(self) -> None:
        model, last = self.model, self.model.last_run
        if model.mode != "range" and model.asynchronous not in (None, self.asynchronous):
            message = "a model keeps to execute or execute_async, whichever it ran first"
            raise refusal(Check.MIXED_EXECUTION, codes.GE_FAILURE, message)
        if last and not self.stream.follows(last.stream, last.task):
            message = f"model {model.number} still has work on another stream"
            raise refusal(Check.MODEL_SHARED, codes.GE_FAILURE, message)
        mark = self._run_ranged() if model.mode == "range" else self._queue_gear()
        model.asynchronous = self.asynchronous
        for user in (model, self.inputs, self.outputs, *self.input_buffers, *self.output_buffers):
            user.last_run = mark

    def _queue_gear(self) -> Mark:
        model, chosen = self.model, self._chosen_gear()
        gear = chosen or model.largest
        sizes = gear.input_sizes + ([len(gear.selector)] if model.geared else [])
        checked = chosen is None
        sources = self._spans(self.input_buffers, sizes, checked, writes=False)
        targets = self._spans(self.output_buffers, gear.output_sizes, checked, writes=True)
        check_padding(sources + targets)

        def kernel() -> tasks.Results:
            running = self._gear_in(sources[-1]) if chosen else gear
            if not machine.settings.compute:
                return []
            return list(zip(targets, self._compute(sources, running.inputs), strict=True))

        mark = tasks.queue_kernel(self.stream, kernel, sources + targets)
        model.last_gear = gear
        return mark

    def _chosen_gear(self) -> Gear | None:
        model = self.model
        if not model.geared:
            return None
        gear = self.inputs.gear and model.gears.get(self.inputs.gear.values)
        other_queued = (
            gear is not model.last_gear and model.last_run and not model.last_run.confirmed
        )
        if gear is None:
            flag(Check.NO_GEAR_SET, "no gear was set on the dataset, so the largest runs")
        elif other_queued and not machine.settings.mixed_gears:
            raise refusal(Check.MIXED_GEARS, codes.GE_FAILURE, "another gear is still queued")
        return gear

    def _gear_in(self, selector: Span) -> Gear:
        """The device goes by what the selector holds when the task runs."""
        gear = self.model.gears_by_selector.get(selector.view().tobytes())
        if gear is None:
            message = "the selector holds no gear: only the setter may write it"
            raise refusal(Check.SELECTOR_OVERWRITTEN, codes.RT_MODEL_EXECUTE, message)
        return gear

    def _spans(
        self, buffers: list[DataBuffer], sizes: list[int], checked: bool, writes: bool
    ) -> list[Span]:
        spans = []
        for buffer, size in zip(buffers, sizes, strict=True):
            span = self._span(buffer, writes)
            if buffer.size < size:
                message = f"a buffer of {buffer.size} bytes is used for a tensor of {size}"
                if checked and buffer.size + STATIC_SLACK < size:
                    raise refusal(Check.SHORT_BUFFER, codes.GE_PARAM_INVALID, message)
                flag(Check.OVERRUN, message)
            spans.append(span.resized(size))
        return spans

    def _span(self, buffer: DataBuffer, writes: bool) -> Span:
        return device_span(buffer.address, buffer.size, self.model.context.device.number, writes)

    def _compute(self, sources: list[Span], shapes: list[Shape]) -> list[np.ndarray]:
        tensors = zip(sources, self.model.inputs, shapes, strict=False)  # but the selector
        return self.model.run([tasks.read_array(s, port.dtype, dims) for s, port, dims in tensors])

    def _run_ranged(self) -> Mark:
        """Waits even when asynchronous, since the output descriptions are filled on return."""
        model = self.model
        shapes = [self._shape_in_range(index, port) for index, port in enumerate(model.inputs)]
        sizes = [tasks.size_of(p.dtype, dims) for p, dims in zip(model.inputs, shapes, strict=True)]
        sources = self._spans(self.input_buffers, sizes, checked=True, writes=False)
        given = [buffer for buffer in self.output_buffers if buffer.address or self.asynchronous]
        spans = sources + [self._span(buffer, writes=True) for buffer in given]
        too_small: list[AclError] = []

        def kernel() -> tasks.Results:
            if machine.settings.compute:
                arrays = self._compute(sources, shapes)
            else:
                outputs = zip(model.outputs, model.output_shapes(tuple(shapes)), strict=True)
                arrays = [np.broadcast_to(np.zeros((), p.dtype), dims) for p, dims in outputs]
            try:
                results = [self._place(index, array) for index, array in enumerate(arrays)]
            except AclError as error:
                too_small.append(error)
                return []
            return results if machine.settings.compute else []

        mark = tasks.queue_kernel(self.stream, kernel, spans)
        self.stream.wait(mark.task, hold_gil=machine.settings.hold_gil)
        if too_small:
            mark.confirm()
            raise too_small[0]
        return mark

    def _shape_in_range(self, index: int, port: Port) -> Shape:
        described = machine.handles.get(self.inputs.descriptions.get(index))
        shape = described.dims if described else tuple(port.dims)
        if not within(shape, port.ranges):
            message = f"input {index} is described as {list(shape)}, outside {port.ranges}"
            raise refusal(Check.OUT_OF_RANGE, codes.INVALID_PARAM, message)
        return shape

    def _place(self, index: int, array: np.ndarray) -> tuple[Span, np.ndarray]:
        buffer = self.output_buffers[index]
        if not buffer.address:
            buffer.address = allocate(max(array.nbytes, 1), self.model.context.device.number)
            buffer.size = array.nbytes
        if buffer.size < array.nbytes:  # a guess may fairly be too small
            message = f"output {index} needs {array.nbytes} bytes, and has {buffer.size}"
            raise AclError(codes.GE_PARAM_INVALID, message)
        self.outputs.describe(index, codes.DTYPE_NUMBERS[array.dtype.name], array.shape)
        return self._span(buffer, writes=True), array


def _buffers(dataset: Dataset, ports: list[Port]) -> list[DataBuffer]:
    if len(dataset.handles) != len(ports):
        message = f"{len(dataset.handles)} buffers for {[port.name for port in ports]}"
        raise refusal(Check.BUFFER_COUNT, codes.GE_PARAM_INVALID, message)
    return dataset.buffers()
