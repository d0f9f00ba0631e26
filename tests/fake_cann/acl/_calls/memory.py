"""Allocating, copying and filling memory."""

import time

from .._core import codes, tasks
from .._core.checks import AclError, Check, flag, refusal
from .._core.machine import machine
from .._core.memory import ALIGNMENT, Span, padded
from .._core.stream import sleep_holding_gil
from .entry import call, flag_in_callback, refuse_in_callback, require
from .pointers import span_at

HOST_TO_HOST = 0


@call(0)
def malloc(size: int, policy: int):
    flag_in_callback("allocate")
    require(size > 0, f"cannot allocate {size} bytes")
    require(policy in range(6), f"{policy} is no allocation policy")
    return allocate(size, machine.context().device.number)


@call(0)
def malloc_host(size: int):
    flag_in_callback("allocate")
    machine.context()
    require(size > 0, f"cannot allocate {size} bytes")
    skew = 0 if machine.settings.run_mode else ALIGNMENT // 2  # the board promises no alignment
    try:
        return machine.memory.allocate_on_host("pinned", size, skew=skew).address
    except MemoryError as error:
        raise AclError(codes.RT_MEMORY_ALLOCATION, str(error)) from error


@call()
def free(pointer: int):
    _free(pointer, "device")


@call()
def free_host(pointer: int):
    _free(pointer, "pinned")


@call()
def memcpy(dst: int, dest_max: int, src: int, count: int, kind: int):
    device = machine.context().device
    _check_count(count, dest_max)
    if count == 0:
        return
    target, source = _copy_spans(dst, src, count, kind)
    source.check_unused("memcpy")
    target.check_unused("memcpy")
    if seconds := machine.settings.copy_ms / 1000:
        (sleep_holding_gil if machine.settings.hold_gil else time.sleep)(seconds)
    device.statistics.copies += 1
    tasks.transfer(target, source)


@call()
def memcpy_async(dst: int, dest_max: int, src: int, count: int, kind: int, stream: int):
    refuse_in_callback("queue work")
    queue = machine.stream(stream)
    _check_count(count, dest_max)
    if kind == HOST_TO_HOST and machine.settings.run_mode:
        message = "a card has no asynchronous copy from host to host"
        raise refusal(Check.COPY_KIND, codes.RT_FEATURE_NOT_SUPPORT, message)
    if count == 0:
        return
    target, source = _copy_spans(dst, src, count, kind)
    _check_pinned(target)
    _check_pinned(source)
    if (dst | src) % ALIGNMENT:
        message = f"memcpy_async from {src:#x} to {dst:#x}: both must be 64-byte aligned"
        raise refusal(Check.UNALIGNED, codes.RT_ADDR_UNALIGNED, message)
    tasks.queue_copy(queue, target, source)


@call()
def memset(pointer: int, max_count: int, value: int, count: int):
    machine.context()
    _check_count(count, max_count)
    target = span_at(pointer, count, writes=True)
    target.check_unused("memset")
    tasks.transfer(target, value & 0xFF)


@call()
def memset_async(pointer: int, max_count: int, value: int, count: int, stream: int):
    refuse_in_callback("queue work")
    queue = machine.stream(stream)
    _check_count(count, max_count)
    target = span_at(pointer, count, writes=True)
    _check_pinned(target)
    tasks.queue_copy(queue, target, value & 0xFF)


def allocate(size: int, device: int) -> int:
    if padded(size) > machine.free_bytes(machine.devices[device]):
        raise AclError(codes.RT_MEMORY_ALLOCATION, f"device {device} has no {size} bytes free")
    if machine.settings.run_mode:
        return machine.memory.allocate_on_card(size, device).address
    return machine.memory.allocate_on_host("device", size, device).address


def _free(pointer: int, kind: str) -> None:
    flag_in_callback("free")
    machine.context()
    block = machine.memory.block_at(pointer)
    if block is None or block.freed or (block.address, block.kind) != (pointer, kind):
        message = f"{pointer:#x} is not the start of a live block of {kind} memory"
        raise refusal(Check.BAD_FREE, codes.RT_PARAM_INVALID, message)
    if block.open_uses():
        flag(Check.USE_AFTER_FREE, f"{pointer:#x} was freed while queued work uses it")
    machine.memory.free(block)


def _check_count(count: int, room: int) -> None:
    if count > room:
        message = f"{count} bytes do not fit in {room}"
        raise refusal(Check.OUT_OF_BOUNDS, codes.RT_PARAM_INVALID, message)


def _copy_spans(dst: int, src: int, count: int, kind: int) -> tuple[Span, Span]:
    require(0 <= kind <= 3, "the kind of a copy is 0 to 3")
    target, source = span_at(dst, count, writes=True), span_at(src, count)
    actual = 2 * (source.block.kind == "device") + (target.block.kind == "device")
    if kind != actual and machine.settings.run_mode:  # CANN 9 goes by the pointers; others do not
        flag(Check.COPY_KIND, f"the copy is called kind {kind}, and its pointers say {actual}")
    return target, source


def _check_pinned(span: Span) -> None:
    if span.block.kind == "ordinary":
        message = f"asynchronous work on {span.address:#x}, which is not from malloc_host"
        raise refusal(Check.WRONG_MEMORY, codes.RT_PARAM_INVALID, message)
