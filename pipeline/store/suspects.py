"""Jobs that were running when the process died are each tried alone, so a culprit dies alone."""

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
    """After a real crash, no trial begins for `delay` seconds, in which a camera may repeat it."""

    def __init__(self, crashes: CrashFile, delay: float) -> None:
        self._crashes = crashes
        self._begins = anyio.current_time() + delay * bool(crashes.last.cause)
        self._turn = anyio.Lock()
        self._trials: set[anyio.Event] = set()

    @asynccontextmanager
    async def trial(self, job: Job, is_picture: Callable[[], bool]) -> AsyncIterator[None]:
        if job.crashes >= OFTEN:
            log.warning(
                "%s: the process has died %d times while reading it", job.source, job.crashes
            )
        self._trials.add(ended := anyio.Event())
        try:
            await anyio.sleep_until(self._begins)
            async with self._turn, in_own_task(self._crashes.watching_memory(is_picture)):
                yield
        finally:
            self._trials.remove(ended)
            ended.set()

    async def wait_for_trials(self) -> None:
        while self._trials:
            await next(iter(self._trials)).wait()
