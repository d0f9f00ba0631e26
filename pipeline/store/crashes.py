"""Evidence of why the last process died, in a hidden file beside the store.

A user's SIGKILL and a power cut leave none; docs/store.md says when they can still fail a job.
"""

import faulthandler
import mmap
import sys
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import anyio

OUT_OF_MEMORY = "it ran out of memory"
# Not every killer of processes keeps count. A picture's surge points to one all the same.
SURGE = 700 * 10**6  # bytes
SAMPLE = 0.05  # seconds
SAMPLES_OF_REST = 10


class Strikes(NamedTuple):
    """How often in a row one job was alone in a process that crashed."""

    job: str = "-"
    times: int = 0


class Death(NamedTuple):
    cause: str | None = None
    strikes: Strikes = Strikes()


class CrashFile:
    """Its first line is the state at the start. Anything after that is evidence."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._header = file, 0
        self.last = _death(file.read().decode(errors="replace"))

    def begin(self, strikes: Strikes) -> None:
        header = f"{strikes.job} {strikes.times} {_oom_kills()}\n"
        self._write(0, header)
        self._header = len(header)

    @asynccontextmanager
    async def watching_memory(self, is_picture: Callable[[], bool]) -> AsyncIterator[None]:
        """While the process is amid a surge, the file says so. Any large video begins with one."""
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._watch_memory, is_picture)
            yield
            tasks.cancel_scope.cancel()

    async def _watch_memory(self, is_picture: Callable[[], bool]) -> None:
        sizes = deque([first := _resident_memory()], SAMPLES_OF_REST)
        surged = False
        try:
            while True:
                await anyio.sleep(SAMPLE)
                sizes.append(_resident_memory())
                surges = is_picture() and sizes[-1] > max(first + SURGE, sizes[0])
                if surges != surged:
                    self._write(self._header, OUT_OF_MEMORY * surges)
                    surged = surges
        finally:
            self._write(self._header, "")

    def _write(self, at: int, text: str) -> None:
        with suppress(OSError):  # a full disk costs only the evidence
            self._file.truncate(self._file.seek(at))
            self._file.write(text.encode())


@contextmanager
def crash_file(path: Path) -> Iterator[CrashFile]:
    was_enabled = faulthandler.is_enabled()
    path.touch()
    with path.open("r+b", buffering=0) as file:
        faulthandler.enable(file)
        try:
            yield CrashFile(file)
        finally:
            faulthandler.disable()
            if was_enabled and sys.__stderr__:
                faulthandler.enable(sys.__stderr__)
            file.close()
            path.unlink(missing_ok=True)


def _death(text: str) -> Death:
    header, _, evidence = text.partition("\n")
    try:
        job, times, kills = header.split()
        strikes, killed = Strikes(job, int(times)), _oom_kills() > int(kills)
    except ValueError:  # the last process ended in order, or could write nothing
        return Death()
    cause = evidence.partition("\n")[0].removeprefix("Fatal Python error: ")
    return Death(cause or (OUT_OF_MEMORY if killed else None), strikes)


def _oom_kills() -> int:
    """By Linux since it started, in any container."""
    with suppress(OSError, KeyError):
        return int(dict(map(str.split, Path("/proc/vmstat").read_text().splitlines()))["oom_kill"])
    return 0


def _resident_memory() -> int:
    """Zero outside Linux, where no process is killed for its size."""
    with suppress(OSError):
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
    return 0
