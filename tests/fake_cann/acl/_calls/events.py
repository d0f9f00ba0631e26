"""Events."""

import math
from dataclasses import dataclass

from .._core import codes
from .._core.checks import AclError, Check, flag, refusal
from .._core.device import Context
from .._core.machine import machine
from .._core.stream import Mark, Stream
from .entry import call, refuse_in_callback, require, seconds_of

SYNC, PROGRESS, TIME_LINE = 0x1, 0x2, 0x8


@dataclass
class Record:
    mark: Mark | None = None
    time: float = 0.0
    failed: bool = False


@dataclass
class Event:
    noun = "event"

    context: Context
    kind: str  # "plain", "flagged" or "ex", after the call that made it
    flags: int
    record: Record | None = None


@call(0)
def create_event():
    return _create("plain", SYNC | TIME_LINE)


@call(0)
def create_event_with_flag(flags: int):
    return _create("flagged", flags)


@call(0)
def create_event_ex_with_flag(flags: int):
    return _create("ex", flags)


@call()
def destroy_event(event: int):
    _event(event)
    del machine.handles[event]


@call()
def record_event(event: int, stream: int):
    refuse_in_callback("queue work")
    target, queue = _event_on(event, stream)
    if target.kind != "ex" and target.record and not target.record.mark.confirmed:
        flag(Check.EVENT_RERECORDED, "only an `ex` event may be recorded again while pending")
    record = Record()

    def note(start: float) -> float:
        record.time, record.failed = start, queue.error is not None
        return start

    record.mark = queue.submit(note, instant=True)
    target.record = record


@call()
def reset_event(event: int, stream: int):
    target, _ = _event_on(event, stream)
    if target.kind != "flagged" or not target.flags & SYNC:
        raise _wrong_kind("reset_event needs create_event_with_flag(0x1)")
    target.record = None


@call()
def stream_wait_event(stream: int, event: int):
    refuse_in_callback("queue work")
    target, queue = _event_on(event, stream)
    if not target.flags & SYNC:
        raise _wrong_kind("stream_wait_event needs an event with flag 0x1")
    if record := target.record:

        def wait(start: float) -> float:
            record.mark.stream.wait(record.mark.task)
            return max(start, record.time)

        queue.submit(wait, instant=record.mark.reached)
        queue.order_after(record.mark)


@call(0)
def query_event_status(event: int):
    return int(_complete(_event(event)))


@call(1)
def query_event(event: int):
    flag(Check.DEPRECATED_CALL, "query_event is inverted: use query_event_status")
    return int(not _complete(_event(event)))


@call()
def synchronize_event(event: int):
    _synchronize(_event(event), math.inf)


@call()
def synchronize_event_with_timeout(event: int, timeout: int):
    _synchronize(_event(event), seconds_of(timeout))


@call(0.0)
def event_elapsed_time(start: int, end: int):
    first, last = _event(start), _event(end)
    if not first.flags & last.flags & TIME_LINE:
        raise _wrong_kind("event_elapsed_time needs events with flag 0x8")
    marks = [event.record.mark for event in (first, last) if event.record]
    if sum(mark.confirmed for mark in marks) < 2 or marks[0].stream is not marks[1].stream:
        message = "both events must be recorded on one stream, and synchronized"
        raise refusal(Check.EVENT_TIMING, codes.RT_PARAM_INVALID, message)
    return (last.record.time - first.record.time) * 1000


def _create(kind: str, flags: int) -> int:
    context = machine.context()
    known = flags and not flags & ~(SYNC | PROGRESS | TIME_LINE)
    require(known, f"{flags:#x} is no event flag", codes.RT_PARAM_INVALID)
    events = machine.handles_of(Event).values()
    taken = sum(event.context.device is context.device and event.kind != "ex" for event in events)
    if kind != "ex" and taken >= machine.chip.events:
        raise AclError(codes.RT_NO_EVENT_RESOURCE, "the device has no event left")
    return machine.add(Event(context, kind, flags))


def _event(handle: int) -> Event:
    machine.context()
    return machine.get(handle, Event, codes.RT_PARAM_INVALID)


def _event_on(event: int, stream: int) -> tuple[Event, Stream]:
    target, queue = _event(event), machine.stream(stream)
    if target.context is not queue.context:
        message = "the event belongs to another context"
        raise refusal(Check.WRONG_CONTEXT, codes.RT_STREAM_CONTEXT, message)
    return target, queue


def _wrong_kind(message: str) -> AclError:
    return refusal(Check.EVENT_KIND, codes.RT_PARAM_INVALID, message)


def _complete(event: Event) -> bool:
    record = event.record
    if record is None:
        return event.kind == "ex"
    if not record.mark.reached or record.failed:  # behind a fault it never reads as complete
        return False
    record.mark.confirm()
    return True


def _synchronize(event: Event, seconds: float) -> None:
    """Says nothing of a fault: only the stream does."""
    refuse_in_callback("synchronize")
    if record := event.record:
        if not record.mark.stream.wait(record.mark.task, seconds, machine.settings.hold_gil):
            raise AclError(codes.RT_EVENT_SYNC_TIMEOUT, "the event is still pending")
        record.mark.confirm()
