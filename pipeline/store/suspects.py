"""Jobs that were running when the process died take turns, so that a culprit dies alone."""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import anyio

from streamocr.pipeline.engine.concurrency import in_own_task
from streamocr.pipeline.store.crashes import CrashFile
from streamocr.pipeline.store.jobs import Job

OFTEN = 5  # deaths without progress

log = logging.getLogger("streamocr")


class Suspects:
    def __init__(self, crashes: CrashFile) -> None:
        self._crashes = crashes
        self._turn = anyio.Lock()
        self._unproven: dict[int, anyio.Event] = {}

    @asynccontextmanager
    async def turn(self, job: Job, is_picture: Callable[[], bool]) -> AsyncIterator[None]:
        """After a real crash, other jobs also wait until each suspect has made some progress."""
        if not (job.crashes and job.active):
            for proof in list(self._unproven.values()):
                await proof.wait()
            yield
            return
        if self._crashes.last.cause:
            self._unproven[job.number] = anyio.Event()
        if job.crashes >= OFTEN:
            log.warning(
                "%s: the process has died %d times while reading it", job.source, job.crashes
            )
        try:
            async with self._turn, in_own_task(self._crashes.watching_memory(is_picture)):
                yield
        finally:
            self.clear(job)

    def clear(self, job: Job) -> None:
        if proof := self._unproven.pop(job.number, None):
            proof.set()
