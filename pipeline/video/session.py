"""Reads one video: decodes ahead, and gives its records until it ends or is stopped."""

import math
import threading
from collections.abc import AsyncIterable, Awaitable, Callable, Generator
from typing import TypeAlias

import anyio
from anyio.abc import TaskGroup

from pipeline.records import Checkpoint
from pipeline.sources.faults import as_fault
from pipeline.sources.inputs import Source
from pipeline.sources.progress import Progress
from pipeline.sources.shots import Shot
from pipeline.sources.video import shots
from pipeline.video.bursts import Burst, bursts, decode_ahead
from pipeline.video.job import Job
from pipeline.video.samples import Sampler
from pipeline.video.scene import Scene
from pipeline.video.spans import SpanBook
from stages.errors import InputError

BURSTS_AHEAD = 6

Advancing: TypeAlias = Callable[[float, float], Awaitable[None]]


async def read_file(
    job: Job, source: Source, seconds: float | None, resume: Checkpoint | None
) -> None:
    settings, stopped = job.reader.settings, threading.Event()
    start, end = resume.time if resume else settings.start or 0.0, settings.end or math.inf
    total = seconds and min(seconds, end)

    async def advancing(_: float, until: float) -> None:
        job.report(Progress(min(until, total or math.inf), total, "seconds"))

    await advancing(start, start)
    frames = shots(source, start, end, stopped.is_set)
    await Session(job, advancing, resume).play(frames, BURSTS_AHEAD, stopped.set)


class Session:
    """One unbroken run of frames. `advancing` hears of each stretch of it before its records."""

    def __init__(
        self, job: Job, advancing: Advancing, resume: Checkpoint | None, first_id: int = 0
    ) -> None:
        self._job, self._advancing = job, advancing
        self._resumed_at = resume.time if resume else None
        self.book = SpanBook(job.name, job.reader.settings.video, resume, first_id)

    async def play(
        self, frames: Generator[Shot], ahead: int, interrupt: Callable[[], None]
    ) -> None:
        """`interrupt` must make `frames` end. A failure is raised after the records before it."""
        sender, receiver = anyio.create_memory_object_stream[Burst | InputError](ahead)
        with sender, receiver:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(decode_ahead, bursts(frames, self._job.frame_rate), sender)
                tasks.start_soon(_call_at_stop, self._job.stopping, interrupt)
                await self._read_all(receiver, tasks)
                tasks.cancel_scope.cancel()

    async def _read_all(self, decoded: AsyncIterable[Burst | InputError], tasks: TaskGroup) -> None:
        client, failure = None, None
        try:
            async for burst in decoded:
                if isinstance(burst, InputError):
                    raise burst
                await self._advancing(burst.shots[0].time, burst.shots[-1].until)
                client = client or self._client(burst.shots[0], tasks)
                await client.advance(burst)
                if self._job.stopping.is_set():
                    break
        except Exception as error:
            failure = as_fault(error, self._job.name)
        if client:
            await client.finish()
        if failure:
            raise failure

    def _client(self, first: Shot, tasks: TaskGroup) -> Scene | Sampler:
        if self._job.reader.settings.reads_text:
            return Scene(self._job, self.book, first, self._resumed_at)
        return Sampler(self._job, tasks, self._resumed_at)


async def _call_at_stop(stopping: anyio.Event, interrupt: Callable[[], None]) -> None:
    try:
        await stopping.wait()
    finally:
        interrupt()
