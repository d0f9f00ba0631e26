"""Keeps a long-running process from holding on to memory that it has freed.

glibc gives each thread an arena, and each arena keeps its own peak of pictures and frames. With
some forty threads, that came to more than all that was in use.
"""

import ctypes
import platform

import anyio

from streamocr.pipeline.engine.threads import Threads
from streamocr.stages.devices.cores import usable_cores

M_ARENA_MAX = -8
TRIM_EVERY = 30.0  # seconds

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def share_arenas() -> None:
    """Call it before the threads start."""
    if _glibc:
        _glibc.mallopt(M_ARENA_MAX, usable_cores())


async def keep_trimmed(threads: Threads) -> None:
    while _glibc:
        await anyio.sleep(TRIM_EVERY)
        await threads.run(_glibc.malloc_trim, 0)
