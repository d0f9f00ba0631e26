"""Video for scopes that read no text: a `frame` record for each sample, and no spans."""

import math
from dataclasses import replace

import anyio
from anyio.abc import TaskGroup

from pipeline.inference import inferred
from pipeline.records import Checkpoint
from pipeline.video.bursts import Burst
from pipeline.video.job import Job
from stages.shapes.tensors import Array


class Sampler:
    """Has a few frames in flight, so that the stages overlap, and gives them in order."""

    def __init__(self, job: Job, tasks: TaskGroup, resumed_at: float | None) -> None:
        self._job, self._tasks, self._resumed_at = job, tasks, resumed_at
        self._places = anyio.Semaphore(2 * job.reader.engine.device.lanes)
        self._latest: anyio.Event | None = None
        self._checkpoint_at = -math.inf

    async def advance(self, burst: Burst) -> None:
        repeated = burst.shots[-1].time == self._resumed_at  # it came before the checkpoint
        if burst.samples and not repeated:
            await self._places.acquire()
            picture = await self._job.reader.engine.threads.run(burst.shots[-1].rgb)
            before, self._latest = self._latest, anyio.Event()
            self._tasks.start_soon(self._sample, burst, picture, before, self._latest)

    async def finish(self) -> None:
        if self._latest:
            await self._latest.wait()

    async def _sample(
        self, burst: Burst, picture: Array, before: anyio.Event | None, done: anyio.Event
    ) -> None:
        job, shot = self._job, burst.shots[-1]
        lines, result = await inferred(job.reader.engine, picture)
        if before:
            await before.wait()
        for frame in job.frames(burst, lines):
            await job.emit(replace(frame, result=result, picture=picture if job.pictures else None))
        if shot.time >= self._checkpoint_at:
            self._checkpoint_at = shot.time + job.reader.settings.video.sweep
            await job.emit(Checkpoint(job.name, shot.time, (), (), 0))
        done.set()
        self._places.release()
