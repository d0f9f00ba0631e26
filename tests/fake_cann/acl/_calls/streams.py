"""Streams."""

import math

from .._core import codes
from .._core.checks import AclError, Check, flag, refusal
from .._core.machine import machine
from .._core.stream import Stream
from .entry import call, refuse_in_callback, require, seconds_of


@call(0)
def create_stream():
    context = machine.context()
    if len(context.device.streams()) >= machine.chip.streams:
        raise AclError(codes.RT_NO_STREAM_RESOURCE, "the device has no stream left")
    return machine.add(Stream(context))


@call()
def destroy_stream(stream: int):
    require(stream, "the default stream cannot be destroyed")
    target = machine.stream(stream)
    if target.last_work > target.confirmed:
        flag(Check.DESTROYED_IN_USE, "destroy_stream before synchronize_stream")
    if target.subscriber is not None:
        flag(Check.TEARDOWN_ORDER, "destroy_stream before unsubscribe_report")
    del machine.handles[stream]
    target.close()


@call()
def synchronize_stream(stream: int):
    _synchronize(machine.stream(stream), math.inf, hold_gil=False)


@call()
def synchronize_stream_with_timeout(stream: int, timeout: int):
    _synchronize(machine.stream(stream), seconds_of(timeout), machine.settings.hold_gil)


@call(1)
def stream_query(stream: int):
    end = machine.stream(stream).end()
    if not end.reached:
        return 1
    end.confirm()
    return 0


@call()
def set_stream_failure_mode(stream: int, mode: int):
    target = machine.stream(stream)
    require(mode in (0, 1), f"{mode} is no failure mode", codes.RT_PARAM_INVALID)
    if target.failure_mode_set:
        message = "a stream's failure mode is set once"
        raise refusal(Check.FAILURE_MODE_TWICE, codes.RT_PARAM_INVALID, message)
    target.failure_mode_set = True
    target.context.stops_on_failure |= mode == 1


def drain(stream: Stream, seconds: float = math.inf, hold_gil: bool = False) -> None:
    end = stream.end()
    if not stream.wait(end.task, seconds, hold_gil):
        raise AclError(codes.RT_STREAM_SYNC_TIMEOUT, "the stream is still busy")
    end.confirm()


def _synchronize(stream: Stream, seconds: float, hold_gil: bool) -> None:
    refuse_in_callback("synchronize")
    drain(stream, seconds, hold_gil)
    stream.take_error()
