"""Everything that the service does in the background, and what its routes share."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import anyio
import cv2
import numpy as np
from anyio.abc import TaskGroup, TaskStatus
from fastapi import HTTPException

from pipeline import ConfigError, Pipeline
from pipeline.concurrency import first_cause
from pipeline.config import for_source
from pipeline.service.folders import WatchedFolder
from pipeline.service.logs import event
from pipeline.service.queues import UPLOADS, Queues, about
from pipeline.service.uploads import UploadFolder
from pipeline.settings import Settings
from pipeline.settings.sources import ConfiguredInput
from pipeline.sources.inputs import single
from pipeline.sources.progress import Progress
from pipeline.sources.urls import may_be_live, redacted
from pipeline.store import files, jobs, records
from pipeline.store.database import DiskError
from pipeline.store.jobs import Job
from pipeline.store.recorder import Recorder, files_at_once
from pipeline.store.store import Store

RETRY_AFTER = 5  # seconds
CAMERA_RESTART = 10.0
DAY = 86400
DISK_FULL = "the disk is full; what was accepted is intact, and goes on when there is space"
NOT_BEING_READ = Progress(0, None, "seconds", live=True, connected=False, problem="not being read")


class Gate:
    """Counts requests in progress, and turns away those over a limit."""

    def __init__(self, limit: int, what: str) -> None:
        self.inside = 0
        self._limit, self._what = limit, what

    @contextmanager
    def passed(self) -> Iterator[None]:
        self.inside += 1
        try:
            self.check()
            yield
        finally:
            self.inside -= 1

    def check(self, elsewhere: int = 0) -> None:
        if self.inside + elsewhere > self._limit:
            message = f"the limit of {self._limit} {self._what} is reached; try again shortly"
            raise HTTPException(429, message, {"Retry-After": str(RETRY_AFTER)})


class Service:
    def __init__(self, ocr: Pipeline, store: Store, stopping: anyio.Event) -> None:
        self.ocr = ocr
        self.store = store
        self.settings = settings = ocr.settings.service
        self.recorder = Recorder(store, ocr)
        self.uploads = UploadFolder(settings.data / "uploads", store)
        self.queues = Queues(store, self.recorder, self.uploads, settings.jobs_at_once)
        self.cameras: dict[str, Job] = {}
        """By name."""
        self.job_gate = Gate(settings.max_waiting_jobs, "waiting jobs")
        self.image_gate = Gate(settings.max_waiting_images, "waiting images")
        self.listener_gate = Gate(settings.max_listeners, "listeners")
        self.image_places = anyio.Semaphore(files_at_once(ocr.settings))
        """Waiting images stay on disk, and cannot crowd out the cameras."""
        self.started = time.monotonic()
        self.stopping = stopping
        self.failure: BaseException | None = None

    async def run(self, *, task_status: TaskStatus[None]) -> None:
        """Until `stopping` is set. Whatever fails here stops the service, as its `failure`."""
        await self.uploads.sweep()
        try:
            async with anyio.create_task_group() as tasks:
                await self._start(tasks)
                task_status.started()
                await self.stopping.wait()
                tasks.cancel_scope.cancel()
        except ExceptionGroup as group:
            self.stop(first_cause(group))
        if not self.failure:  # now, as closing a stuck pipeline never ends
            await self.store.set_aside()

    async def _start(self, tasks: TaskGroup) -> None:
        inputs = self.ocr.settings.inputs
        folders = [
            WatchedFolder(e, self.store, self.settings) for e in inputs if not may_be_live(e.input)
        ]
        queues = {UPLOADS, *(f.queue for f in folders), *await self.store.read(jobs.queues)}
        if cameras := [entry for entry in inputs if may_be_live(entry.input)]:
            await self._warm_up()
        for entry in cameras:
            await tasks.start(self._keep_camera, entry)
        for folder in folders:
            tasks.start_soon(folder.watch)
        for queue in queues:
            tasks.start_soon(self.queues.serve, queue, tasks)
        tasks.start_soon(self._tidy)

    def stop(self, failure: BaseException | None = None) -> None:
        self.failure = self.failure or failure
        self.stopping.set()

    def stuck(self) -> str | None:
        longest = max(scope.running_for for scope in self.ocr.stats().scopes.values())
        if longest > self.settings.stuck_after:
            return f"the device is stuck: one run has taken {longest:.0f} s"
        return None

    def problem(self) -> str | None:
        """Why it should be sent no work."""
        if self.stopping.is_set():
            return "the service is stopping"
        return DISK_FULL if self.store.disk_full else self.stuck()

    def camera_progress(self, job: Job) -> Progress:
        return self.recorder.progress_of(job) or NOT_BEING_READ

    async def purge(self, job: Job) -> None:
        while await self.store.write(records.remove, job.number):
            pass
        await self.store.write(jobs.remove, job)
        await self.uploads.remove(job)

    async def _warm_up(self) -> None:
        """Lanes compile on first use, and a camera would drop its frames meanwhile."""
        picture = np.full((96, 320, 3), 255, np.uint8)
        cv2.putText(picture, "2468", (20, 60), cv2.FONT_HERSHEY_SIMPLEX, 1.5, (0, 0, 0), 3)
        pictures = [picture] * files_at_once(self.ocr.settings)
        async with self.ocr.stream(pictures, roi=(0, 0, 1, 1)) as frames:
            async for _ in frames:
                pass

    async def _keep_camera(self, entry: ConfiguredInput, *, task_status: TaskStatus[None]) -> None:
        """The pipeline reconnects by itself. This is for a stream that fails all the same."""
        source = single(entry.input, entry.name)
        options = entry.model_dump(mode="json", exclude={"input"}, exclude_none=True)
        options["name"] = source.name
        job = self.cameras[source.name] = await self.store.insist(jobs.start_camera, options)
        task_status.started()
        while True:
            event("camera started", **about(job))
            await self.recorder.read_camera(job, source)
            event("camera ended", logging.WARNING, **about(job))
            if not any(
                last.type == "error"
                for last in await self.store.read(records.latest, job.number, 1)
            ):
                return
            await anyio.sleep(CAMERA_RESTART)
            job = self.cameras[source.name] = await self.store.insist(jobs.start_camera, options)

    async def _tidy(self) -> None:
        days = self.settings.retention_days
        while True:
            with suppress(DiskError):
                if days:
                    await self._expire(time.time() - days * DAY)
                await self._forget_missing_files()
            await anyio.sleep(min(max((days or 1) * DAY / 10, 1), 3600))

    async def _expire(self, moment: float) -> None:
        while expired := await self.store.read(jobs.ended_before, moment, records.AT_ONCE):
            for job in expired:
                await self.purge(job)
        for job in list(self.cameras.values()):
            while await self.store.write(records.expire, job.number, moment):
                pass

    async def _forget_missing_files(self) -> None:
        """A file is remembered for as long as its job or the file itself is there."""
        row = 0
        while some := await self.store.read(files.without_job, row, records.AT_ONCE):
            await self.store.write(files.drop, await anyio.to_thread.run_sync(_missing, some))
            row = some[-1][0]


def check_inputs(settings: Settings) -> None:
    """Refuses before any slow work is done."""
    seen = set()
    for entry in settings.inputs:
        for_source(settings, entry)
        if (source := single(entry.input, entry.name)).live:
            key, advice = source.name, "give each camera a `name` of its own"
        elif isinstance(source.content, Path) and source.content.is_dir():
            key, advice = str(source.content.resolve()), "a folder is watched in one way"
        else:
            shown = redacted(entry.input)
            raise ConfigError(f"inputs: {shown} is neither a folder nor a live stream's URL")
        if key in seen:
            raise ConfigError(f"inputs: {key} is listed twice; {advice}")
        seen.add(key)


def _missing(rows: list[tuple[int, Path]]) -> list[int]:
    """An empty or missing folder may be a share that is not mounted, and proves nothing."""
    gone = [(row, path.parent) for row, path in rows if not files.stamp_of(path)]
    filled = {folder for folder in {folder for _, folder in gone} if any(folder.glob("*"))}
    return [row for row, folder in gone if folder in filled]
