"""What streams run: copies and kernels, with their set times and injected faults."""

import math
import time
from collections.abc import Callable, Sequence

import numpy as np

from . import codes
from .checks import AclError, Check, flag
from .faults import Fault
from .machine import machine
from .memory import JUNK, Span
from .stream import Mark, Stream, gates

SAMPLES = 4096

Results = Sequence[tuple[Span, np.ndarray]]


def transfer(target: Span, source: Span | int) -> None:
    """Copies a span, or fills with a byte."""
    filling = isinstance(source, int)
    from_device = not filling and source.block.kind == "device"
    if machine.settings.compute or not (from_device or target.block.kind == "device"):
        target.view()[:] = source if filling else source.view()
        target.block.zeroed = {}
    elif target.block.kind != "device":
        _deliver_zeros(target)
    elif not filling and source.block.zeroed:  # the host has put an input there
        zeroed = source.block.zeroed.copy().items()
        source.block.zeroed = {a: b for a, b in zeroed if b <= source.start or a >= source.end}


def _deliver_zeros(target: Span) -> None:
    """Without computing, the device reads as zeros; a buffer that has them is left alone."""
    if target.block.zeroed.get(target.start, 0) < target.end:
        target.view()[:] = 0
        target.block.zeroed[target.start] = target.end


def queue_copy(stream: Stream, target: Span, source: Span | int) -> None:
    settings, device = machine.settings, stream.context.device
    fault = machine.faults.draw("copy", device.number)
    sample = _sample(source) if settings.compute and _only_the_host_writes(source) else None

    def copy(start: float) -> float:
        if stream.context.stopped_by:
            return start
        start, error = _suffer(stream, fault, start)
        end = start + settings.copy_ms / 1000
        stream.sleep_until(end)
        device.statistics.copies += 1
        if error:
            target.view()[:] = JUNK
            target.block.zeroed = {}
            raise error
        if sample is not None and not source.block.freed and sample != _sample(source):
            flag(Check.SOURCE_CHANGED, f"{source.address:#x} changed while its copy was queued")
        transfer(target, source)
        return end

    spans = [target] if isinstance(source, int) else [source, target]
    instant = not (settings.compute or settings.copy_ms or fault)
    stream.last_copy = stream.submit(copy, spans, instant).task


def _only_the_host_writes(source: Span | int) -> bool:
    if isinstance(source, int) or source.block.kind != "pinned":
        return False
    return not (machine.callbacks_used or source.conflicts())


def _sample(span: Span) -> bytes:
    return span.view()[:: span.size // SAMPLES | 1].tobytes()


def queue_kernel(stream: Stream, kernel: Callable[[], Results], spans: Sequence[Span]) -> Mark:
    """Queues one execution. If it fails, its outputs hold junk and the stream carries on."""
    settings, context = machine.settings, stream.context
    fault = machine.faults.draw("execute", context.device.number)

    def execute(start: float) -> float:
        if context.stopped_by:
            return start
        start, error = _suffer(stream, fault, start)
        error = error or (context.last_fault if settings.sticky_faults else None)
        with context.device.compute_unit:
            start = max(start, time.monotonic()) if settings.compute else start
            results, error = ([], error) if error else _attempt(kernel)
            end = context.device.book(start, settings.execute_ms / 1000, settings.compute)
        stream.sleep_until(end)
        if error:
            _spoil(spans)
            raise AclError(error.code, str(error))
        for span, array in results:
            machine.memory.write(span, np.ascontiguousarray(array).reshape(-1).view(np.uint8))
        return end

    return stream.submit(execute, spans, not (settings.compute or settings.execute_ms or fault))


def _attempt(kernel: Callable[[], Results]) -> tuple[Results, AclError | None]:
    try:
        return kernel(), None
    except AclError as error:
        return [], error
    except Exception as error:  # whatever ONNX Runtime or NumPy makes of the data
        return [], AclError(codes.RT_MODEL_EXECUTE, f"the kernel failed: {error}")


def _spoil(spans: Sequence[Span]) -> None:
    for span in spans:
        if span.writes:
            span.view()[:] = JUNK


def _suffer(stream: Stream, fault: Fault | None, start: float) -> tuple[float, AclError | None]:
    if fault is None:
        return start, stream.context.device.lost_to
    if fault.code:
        return start, AclError(fault.code, f"injected fault in {fault.what}")
    gates.pass_through(stream, fault.hang_seconds)
    if stream.abandoned:
        return start, AclError(codes.RT_MODEL_EXECUTE, "the context went while the task hung")
    return time.monotonic(), None


def read_array(span: Span, dtype: str, shape: Sequence[int]) -> np.ndarray:
    return machine.memory.read(span.resized(size_of(dtype, shape))).view(dtype).reshape(shape)


def size_of(dtype: str, shape: Sequence[int]) -> int:
    """Bytes; 0 while an axis is unknown."""
    return math.prod(shape) * np.dtype(dtype).itemsize if min(shape, default=0) >= 0 else 0
