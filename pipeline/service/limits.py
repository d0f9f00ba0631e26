"""How many requests may be in progress, so that accepted work always has file descriptors."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple, Self

from fastapi import HTTPException

from streamocr.pipeline.config.settings import Settings
from streamocr.stages.errors import SetupError

RETRY_AFTER = {"Retry-After": "5"}
MOST_DESCRIPTORS = 65_536
# Descriptors: for the store, the models and imports; for a job; for a camera or a watched folder.
RESERVE, FOR_A_JOB, FOR_AN_INPUT = 96, 4, 8
LEAST_FREE = 16


class Capacity(NamedTuple):
    """An upload holds a file beside its connection. A quarter is left for other requests."""

    connections: int
    uploads: int
    listeners: int

    @classmethod
    def at_hand(cls, settings: Settings) -> Self:
        limit, inputs = _most_descriptors(), len(settings.inputs)
        jobs = settings.service.jobs_at_once * (1 + inputs)
        needed = RESERVE + FOR_A_JOB * jobs + FOR_AN_INPUT * inputs
        if (free := limit - needed) < LEAST_FREE:
            raise SetupError(
                f"the limit of {limit} open files is too low for these settings;"
                f" raise `ulimit -n` to {needed + 4 * LEAST_FREE} or more"
            )
        return cls(free * 3 // 4, free // 4, free // 4)


class RequestLimit:
    """Counts requests in progress, and turns away those over a limit."""

    def __init__(self, limit: int, what: str) -> None:
        self.count = 0
        self._limit, self._what = limit, what

    @contextmanager
    def counted(self) -> Iterator[None]:
        self.count += 1
        try:
            self.check()
            yield
        finally:
            self.count -= 1

    def check(self, elsewhere: int = 0) -> None:
        if self.count + elsewhere > self._limit:
            message = f"the limit of {self._limit} {self._what} is reached; try again shortly"
            raise HTTPException(429, message, RETRY_AFTER)


def _most_descriptors() -> int:
    """Raises the soft limit as far as it may go."""
    if sys.platform == "win32":
        return MOST_DESCRIPTORS
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MOST_DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, MOST_DESCRIPTORS)
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return wanted
    with suppress(OSError, ValueError):  # macOS has a lower limit than it says
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
