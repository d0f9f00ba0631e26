"""Single operators: loading their models, inferring shapes, and running them."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from .._core import codes, om, tasks
from .._core.checks import AclError, Check, flag, refusal
from .._core.machine import machine
from .._core.memory import Span
from .._core.prototypes import PROTOTYPES, Operand, tensor_names
from .._core.shapes import dims_of, extent_of, within
from .._core.stream import Mark, Stream
from .attributes import Attributes
from .buffers import DataBuffer
from .entry import call, ints, refuse_in_callback, require
from .pointers import check_padding, device_span, host_span
from .tensors import TensorDesc

SEARCHED = ("*.om", "*/*.om", "*/*/*.om")


@call()
def set_model_dir(path: str):
    if machine.operator_models is not None:
        raise AclError(codes.REPEAT_INITIALIZE, "the operator folder is set once")
    files = [file for pattern in SEARCHED for file in sorted(Path(path).glob(pattern))]
    if not files:
        raise AclError(codes.INVALID_FILE, f"there is no .om file in {path}")
    headers = [om.unpack(file.read_bytes(), machine.settings)[0] for file in files]
    machine.operator_models = [header for header in headers if header["mode"] == "operator"]


@call()
def infer_shape(
    op_type: str, in_descs: list, in_buffers: list, num_outputs: int, out_descs: list, attr: int
):
    require(len(out_descs) == num_outputs, "there must be num_outputs output descriptions")
    if op_type not in PROTOTYPES:
        raise AclError(codes.OP_NOT_FOUND, f"there is no operator {op_type}")
    operation = Operation(op_type, in_descs, in_buffers, out_descs, attr)
    operation.check_names()
    for buffer in operation.input_buffers:
        if buffer.address and buffer.size:
            host_span(buffer.address, buffer.size)
    for desc, result in zip(operation.outputs, operation.infer(), strict=True):
        desc.dtype, desc.dims = codes.DTYPE_NUMBERS[result.dtype], dims_of(result.extent)
        desc.ranges = result.extent if -1 in desc.dims else None


@call()
def execute_v2(
    op_type: str,
    in_descs: list,
    in_buffers: list,
    out_descs: list,
    out_buffers: list,
    attr: int,
    stream: int,
):
    refuse_in_callback("queue work")
    queue = machine.stream(stream)
    built = [model for model in machine.operator_models or [] if model["op"] == op_type]
    if not built:
        code = codes.OP_TYPE_NOT_MATCH if machine.operator_models else codes.OP_NOT_FOUND
        raise AclError(code, f"no model of {op_type} is loaded: see op.set_model_dir")
    operation = Operation(op_type, in_descs, in_buffers, out_descs, attr)
    operation.check_is_among(built)
    operation.execute(_all(out_buffers, DataBuffer), queue)


class Operation:
    def __init__(
        self, name: str, in_descs: list, in_buffers: list, out_descs: list, attr: int
    ) -> None:
        self.name, self.prototype = name, PROTOTYPES[name]
        self.inputs, self.outputs = _all(in_descs, TensorDesc), _all(out_descs, TensorDesc)
        self.input_buffers = _all(in_buffers, DataBuffer)
        require(len(in_descs) == len(in_buffers), "each input needs a description and a buffer")
        while self.inputs and self.inputs[-1].dtype == -1:  # an optional input that is left out
            del self.inputs[-1], self.input_buffers[-1]
        with self._blaming_the_caller(codes.OP_ATTR_NOT_MATCH):
            given = machine.get(attr, Attributes).values if attr else {}
            self.attributes = self.prototype.settle(given)

    def check_names(self) -> None:
        with self._blaming_the_caller(codes.INVALID_PARAM):
            names = tensor_names(self.prototype.inputs, len(self.inputs))
            names += tensor_names(self.prototype.outputs, len(self.outputs))
        given = [desc.name for desc in self.inputs + self.outputs]
        if self.prototype.dynamic and given != names:
            message = f"the tensors of {self.name} must be named {names}, not {given}"
            raise refusal(Check.TENSOR_NAMES, codes.INVALID_PARAM, message)

    def infer(self) -> list[Operand]:
        with self._blaming_the_caller(codes.INVALID_PARAM):
            operands = list(map(_operand, self.inputs, self.input_buffers))
            if any(operand.extent is None for operand in operands):
                first = operands[0].dtype
                return [Operand(codes.DTYPES.get(d.dtype, first), None) for d in self.outputs]
            results = self.prototype.infer(*operands, **self.attributes)
            if len(results) != len(self.outputs):
                raise ValueError(f"it has {len(results)} outputs")
            return results

    def check_is_among(self, models: list[dict]) -> None:
        sides = [
            (codes.OP_INPUT_NOT_MATCH, "inputs", lambda m: _fit(self.inputs, m["inputs"])),
            (codes.OP_OUTPUT_NOT_MATCH, "outputs", lambda m: _fit(self.outputs, m["outputs"])),
            (codes.OP_ATTR_NOT_MATCH, "attributes", lambda m: m["attributes"] == self.attributes),
        ]
        for code, side, fits in sides:
            if not (models := list(filter(fits, models))):
                raise AclError(code, f"no loaded model of {self.name} was built for these {side}")

    def execute(self, output_buffers: list[DataBuffer], stream: Stream) -> None:
        require(len(output_buffers) == len(self.outputs), "each output needs a buffer")
        known = all(min(desc.dims, default=0) >= 0 for desc in self.inputs)
        require(known, "an input's shape must be known by the time it runs")
        tensors = [(codes.DTYPES[desc.dtype], desc.dims) for desc in self.inputs]
        dtypes = [codes.DTYPES[desc.dtype] for desc in self.outputs]
        sources = _spans(self.inputs, self.input_buffers, stream, writes=False)
        targets = _spans(self.outputs, output_buffers, stream, writes=True)
        check_padding(sources + targets)
        exact, shapes = self._is_exact(), []

        def kernel() -> tasks.Results:
            if exact and not machine.settings.compute:
                return []
            arrays = [tasks.read_array(s, *each) for s, each in zip(sources, tensors, strict=True)]
            results = list(map(np.asarray, self.prototype.run(*arrays, **self.attributes), dtypes))
            if any(array.nbytes > span.size for span, array in zip(targets, results, strict=True)):
                raise AclError(codes.RT_AICPU_EXCEPTION, "an output is larger than was guessed")
            shapes.extend(array.shape for array in results)
            return list(zip(targets, results, strict=True))

        mark = _queue(stream, kernel, sources + targets)
        for buffer in self.input_buffers + output_buffers:
            buffer.last_run = mark
        if not exact:
            stream.wait(mark.task, hold_gil=machine.settings.hold_gil)
            mark.confirm()
            stream.take_error()
            for desc, shape in zip(self.outputs, shapes, strict=False):
                desc.dims, desc.ranges = shape, None

    def _is_exact(self) -> bool:
        if self.prototype.reads_values:
            return False
        pairs = zip(self.outputs, self.infer(), strict=True)
        return all(
            min(desc.dims, default=0) >= 0 and desc.dims == dims_of(result.extent)
            for desc, result in pairs
        )

    @contextlib.contextmanager
    def _blaming_the_caller(self, code: int) -> Iterator[None]:
        try:
            yield
        except (ValueError, LookupError) as error:
            raise refusal(Check.OPERATOR_ARGUMENTS, code, f"{self.name}: {error}") from error


def _all(handles: list, kind: type) -> list:
    return [machine.get(handle, kind) for handle in ints(handles)]


def _operand(desc: TensorDesc, buffer: DataBuffer) -> Operand:
    dtype = codes.DTYPES[desc.dtype]
    return Operand(
        dtype,
        extent_of(desc.dims, desc.ranges),
        lambda: tasks.read_array(host_span(buffer.address, buffer.size), dtype, desc.dims),
    )


def _fit(descs: list[TensorDesc], built: list[dict]) -> bool:
    return len(descs) == len(built) and all(
        (desc.dtype, desc.format) == (tensor["dtype"], tensor["format"])
        and (list(desc.dims) == tensor["dims"] or within(desc.dims, tensor["extent"]))
        for desc, tensor in zip(descs, built, strict=True)
    )


def _spans(
    descs: list[TensorDesc], buffers: list[DataBuffer], stream: Stream, writes: bool
) -> list[Span]:
    spans = []
    for desc, buffer in zip(descs, buffers, strict=True):
        size = tasks.size_of(codes.DTYPES[desc.dtype], desc.dims)
        if buffer.size < size:
            message = f"a buffer of {buffer.size} bytes is described as a tensor of {size}"
            raise refusal(Check.SHORT_BUFFER, codes.INVALID_PARAM, message)
        span = device_span(buffer.address, buffer.size, stream.context.device.number, writes)
        spans.append(span.resized(size or buffer.size))
    return spans


def _queue(stream: Stream, kernel: Callable, spans: list[Span]) -> Mark:
    thread = threading.get_ident()
    if stream.last_operator and stream.last_operator[0] != thread:
        in_use = not stream.last_operator[1].confirmed
        if in_use or stream is stream.context.default_stream:
            flag(Check.OPERATOR_STREAM_SHARED, "each thread needs its own stream for operators")
    mark = tasks.queue_kernel(stream, kernel, spans)
    stream.last_operator = (thread, mark)
    return mark
