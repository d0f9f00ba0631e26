"""Reads one video: decodes ahead, and gives its records until it ends or is stopped."""

import math
import threading
from collections.abc import AsyncIterable, Awaitable, Callable, Generator
from dataclasses import dataclass

import anyio

from pipeline.reader import Reader
from pipeline.records import Checkpoint, Record
from pipeline.runner import Emit
from pipeline.sources.faults import as_fault
from pipeline.sources.inputs import Source
from pipeline.sources.progress import Progress
from pipeline.sources.shots import Shot
from pipeline.sources.video import shots
from pipeline.video.bursts import Burst, bursts, decode_ahead
from pipeline.video.scene import Scene
from pipeline.video.spans import SpanBook
from stages.errors import InputError

BURSTS_AHEAD = 6


@dataclass(frozen=True)
class Job:
    """One video's part in a stream."""

    reader: Reader
    name: str
    emit: Emit[Record]
    report: Callable[[Progress], None]
    stopping: anyio.Event
    pictures: bool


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
    await Session(job, resume).play(frames, BURSTS_AHEAD, advancing, stopped.set)


class Session:
    """One unbroken run of frames."""

    def __init__(self, job: Job, resume: Checkpoint | None, first_id: int = 0) -> None:
        self._job, self._resume = job, resume
        self._book = SpanBook(job.name, job.reader.settings.video, resume, first_id)
        self._scene: Scene | None = None

    @property
    def next_id(self) -> int:
        return self._book.next_id

    async def play(
        self,
        frames: Generator[Shot],
        ahead: int,
        advancing: Callable[[float, float], Awaitable[None]],
        interrupt: Callable[[], None],
    ) -> None:
        """`interrupt` must make `frames` end. A failure is raised after the spans before it."""
        job, failure = self._job, None
        sender, receiver = anyio.create_memory_object_stream[Burst | InputError](ahead)
        with sender, receiver:
            async with anyio.create_task_group() as tasks:
                pending = bursts(frames, job.reader.settings.video.frame_rate)
                tasks.start_soon(decode_ahead, pending, sender)
                tasks.start_soon(_call_at_stop, job.stopping, interrupt)
                try:
                    await self._read_all(receiver, advancing)
                except Exception as error:
                    failure = as_fault(error, job.name)
                tasks.cancel_scope.cancel()
        for record in self._scene.finish() if self._scene else ():
            await job.emit(record)
        if failure:
            raise failure

    async def _read_all(
        self,
        decoded: AsyncIterable[Burst | InputError],
        advancing: Callable[[float, float], Awaitable[None]],
    ) -> None:
        async for burst in decoded:
            if isinstance(burst, InputError):
                raise burst
            first = burst.shots[0]
            await advancing(first.time, burst.shots[-1].until)
            self._scene = self._scene or self._scene_from(first)
            for record in await self._scene.advance(burst):
                await self._job.emit(record)
            if self._job.stopping.is_set():
                break

    def _scene_from(self, first: Shot) -> Scene:
        job, resumed_at = self._job, self._resume.time if self._resume else None
        return Scene(job.reader, job.name, self._book, first, resumed_at, pictures=job.pictures)


async def _call_at_stop(stopping: anyio.Event, interrupt: Callable[[], None]) -> None:
    try:
        await stopping.wait()
    finally:
        interrupt()
