"""Pointers to and from Python objects, and threads. With no status to give, a misuse raises."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._core.checks import AclError, Check, flag
from .._core.machine import machine
from .._core.tasks import size_of
from .entry import call, require
from .pointers import host_span, lend

NUMPY_TYPES = {np.dtype(code).num: np.dtype(code) for code in "?bBhHiIlLqQefd"}
STOP_SECONDS = 5


@dataclass
class Thread:
    noun = "thread"

    thread: threading.Thread


@call(bare=0, needs_init=False)
def bytes_to_ptr(data: bytes):
    return lend(np.frombuffer(data, np.uint8).ctypes.data, data)


@call(bare=0, needs_init=False)
def numpy_to_ptr(array: np.ndarray):
    if not array.flags.c_contiguous:
        flag(Check.STRIDED_ARRAY, "numpy_to_ptr of an array that is not contiguous")
    return lend(array.ctypes.data, array) if array.flags.owndata else array.ctypes.data


@call(bare=None, needs_init=False)
def ptr_to_bytes(pointer: int, size: int):
    return _readable(pointer, size).tobytes()


@call(bare=None, needs_init=False)
def ptr_to_numpy(pointer: int, shape: tuple, numpy_type: int):
    require(numpy_type in NUMPY_TYPES, f"{numpy_type} is no NumPy type number")
    dtype = NUMPY_TYPES[numpy_type]
    return _readable(pointer, size_of(dtype, shape)).view(dtype).reshape(shape)


@call(0, needs_init=False)
def start_thread(function: Callable, arguments: list):
    thread = threading.Thread(target=function, args=(arguments,), daemon=True)
    thread.start()
    machine.handles[thread.ident] = Thread(thread)
    return thread.ident


@call(needs_init=False)
def stop_thread(thread_id: int):
    machine.get(thread_id, Thread).thread.join(STOP_SECONDS)
    del machine.handles[thread_id]


def _readable(pointer: int, size: int) -> np.ndarray:
    try:
        return host_span(pointer, size).view() if size else np.empty(0, np.uint8)
    except AclError as error:  # real pyACL would crash
        raise RuntimeError(str(error)) from None
