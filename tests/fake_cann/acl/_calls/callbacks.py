"""Callbacks, which run in stream order on a thread that the program lends."""

import math
import threading
import time
import traceback
from collections.abc import Callable
from queue import Empty, SimpleQueue

from .._core import codes
from .._core.checks import AclError, Check, refusal
from .._core.machine import machine
from .._core.stream import Stream
from .entry import call, refuse_in_callback, require, seconds_of


@call()
def subscribe_report(thread_id: int, stream: int):
    target = machine.stream(stream)
    if target.subscriber is not None:
        raise refusal(Check.SUBSCRIPTION, codes.RT_STREAM_SUBSCRIBE, "the stream has a thread")
    if any(other.context.device is not target.context.device for other in _served_by(thread_id)):
        raise refusal(Check.SUBSCRIPTION, codes.RT_PARAM_INVALID, "a thread serves one device")
    machine.mailboxes.setdefault(thread_id, SimpleQueue())
    target.subscriber = thread_id


@call()
def unsubscribe_report(thread_id: int, stream: int):
    target = machine.stream(stream)
    if target.subscriber != thread_id:
        raise refusal(Check.SUBSCRIPTION, codes.RT_STREAM_NO_CB_REG, "it is not subscribed")
    target.subscriber = None
    if not _served_by(thread_id):
        machine.mailboxes.pop(thread_id).put(None)


@call()
def process_report(timeout: int):
    seconds = seconds_of(timeout, codes.INVALID_PARAM)
    mailbox = machine.mailboxes.get(threading.get_ident())
    if mailbox is None:
        time.sleep(0.001)  # programs loop on this answer
        raise AclError(codes.RT_THREAD_SUBSCRIBE, "this thread is not subscribed")
    try:
        callback = mailbox.get(timeout=None if seconds == math.inf else seconds)
    except Empty:
        callback = None
    if callback is None:
        raise AclError(codes.RT_REPORT_TIMEOUT, "no callback is due")
    callback()


@call()
def launch_callback(function: Callable, user_data: list, block_type: int, stream: int):
    refuse_in_callback("queue work")
    target = machine.stream(stream)
    require(block_type in (0, 1), f"{block_type} is no callback type")
    if block_type == 0 and not machine.chip.non_blocking_callbacks:
        raise AclError(codes.RT_FEATURE_NOT_SUPPORT, "this chip has only blocking callbacks")
    if target.subscriber is None:
        raise refusal(Check.SUBSCRIPTION, codes.RT_STREAM_NO_CB_REG, "subscribe_report comes first")
    mailbox, earlier_work = machine.mailboxes[target.subscriber], target.end()
    returned = threading.Event()

    def callback() -> None:
        earlier_work.confirm()
        _run(function, user_data)
        returned.set()

    def post(start: float) -> float:
        mailbox.put(callback)
        while block_type and not (returned.wait(0.1) or target.abandoned):
            pass
        return time.monotonic() if block_type else start

    machine.callbacks_used = True
    target.submit(post)


def _run(function: Callable, user_data: list) -> None:
    machine.thread.in_callback = True
    try:
        function(user_data)
    except Exception:  # C code has nowhere to send it
        traceback.print_exc()
    finally:
        machine.thread.in_callback = False


def _served_by(thread_id: int) -> list[Stream]:
    streams = (stream for device in machine.devices for stream in device.streams())
    return [stream for stream in streams if stream.subscriber == thread_id]
