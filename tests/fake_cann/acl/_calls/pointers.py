"""Turns a client's pointer into bytes, if it is of the right kind and still alive."""

import sys
from collections.abc import Sequence

import numpy as np

from .._core import codes
from .._core.checks import Check, flag, refusal
from .._core.machine import machine
from .._core.memory import ALIGNMENT, JUNK, Block, Span, padded

LOANS_REMEMBERED = 16


def lend(address: int, owner: bytes | np.ndarray) -> int:
    """Keeps the owner alive, so that a pointer that would dangle can be told from a good one."""
    with machine.lock:
        machine.lent[address] = owner
        if len(machine.lent) > LOANS_REMEMBERED:
            del machine.lent[next(iter(machine.lent))]
    return address


def span_at(address: int, size: int, writes: bool = False) -> Span:
    if address in machine.lent:
        with machine.lock:
            if sys.getrefcount(machine.lent.get(address)) <= 2:  # the loan, and the argument
                flag(Check.DANGLING_POINTER, f"the object behind {address:#x} is gone")
                junk = np.full(size, JUNK, np.uint8)
                return Span(Block("ordinary", address, size, junk), 0, size, writes)
            if address in machine.lent and size > memoryview(machine.lent[address]).nbytes:
                message = f"the object behind {address:#x} is smaller than {size} bytes"
                raise refusal(Check.OUT_OF_BOUNDS, codes.RT_PARAM_INVALID, message)
    return machine.memory.span(address, size, writes)


def host_span(address: int, size: int) -> Span:
    span = span_at(address, size)
    if span.block.kind == "device" and machine.settings.run_mode:
        message = f"{address:#x} is device memory, which the host cannot read"
        raise refusal(Check.WRONG_MEMORY, codes.INVALID_PARAM, message)
    span.check_unused("the host")
    return span


def device_span(address: int, size: int, device: int, writes: bool = False) -> Span:
    span = span_at(address, size, writes)
    if span.block.device != device and machine.settings.run_mode:
        message = f"{address:#x} is not memory of device {device}"
        raise refusal(Check.WRONG_MEMORY, codes.INVALID_PARAM, message)
    if address % ALIGNMENT and span.block.kind != "ordinary":
        message = f"the buffer at {address:#x} is not 64-byte aligned"
        raise refusal(Check.UNALIGNED, codes.MEMORY_ADDRESS_UNALIGNED, message)
    return span


def check_padding(spans: Sequence[Span]) -> None:
    """Pieces carved from one block need the room after them that `malloc` would have given."""
    for first in spans:
        for second in spans:
            if first.block is second.block and (
                first.start < second.start < first.start + padded(first.size)
            ):
                flag(Check.UNPADDED, f"the buffer at {first.address:#x} lacks its padding")
