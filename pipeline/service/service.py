"""Everything that the service does in the background, and what its routes share."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import anyio
from anyio.abc import TaskGroup, TaskStatus
from fastapi import HTTPException

from pipeline import ConfigError, Pipeline
from pipeline.concurrency import first_cause
from pipeline.config import for_source
from pipeline.service.cameras import Cameras
from pipeline.service.folders import WatchedFolder
from pipeline.service.queues import UPLOADS, Queues
from pipeline.service.retention import Retention
from pipeline.service.uploads import UploadFolder
from pipeline.settings import Settings
from pipeline.sources.inputs import single
from pipeline.sources.urls import may_be_live, redacted
from pipeline.store import jobs
from pipeline.store.recorder import Recorder, files_at_once
from pipeline.store.store import Store

RETRY_AFTER = 5  # seconds
DISK_FULL = "the disk is full; what was accepted is intact, and goes on when there is space"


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
        self.uploads = UploadFolder(settings.data, store)
        self.queues = Queues(store, self.recorder, self.uploads, settings.jobs_at_once)
        self.cameras = Cameras(ocr, store, self.recorder)
        self.retention = Retention(store, self.uploads, settings.retention_days)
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
        serving = False
        try:
            async with anyio.create_task_group() as tasks:
                await self._start(tasks)
                task_status.started()
                serving = True
                await self.stopping.wait()
                tasks.cancel_scope.cancel()
        except ExceptionGroup as group:
            if not serving:
                raise
            self.stop(first_cause(group))  # requests in progress are still answered
        if not self.failure:  # now, as closing a stuck pipeline never ends
            await self.store.set_aside()

    async def _start(self, tasks: TaskGroup) -> None:
        inputs = self.ocr.settings.inputs
        await self.cameras.start([entry for entry in inputs if may_be_live(entry.input)], tasks)
        queues = {UPLOADS, *await self.store.read(jobs.queues)}
        for entry in inputs:
            if not may_be_live(entry.input):
                folder = WatchedFolder(entry, self.store, self.settings.settle)
                tasks.start_soon(folder.watch)
                queues.add(folder.queue)
        for queue in queues:
            tasks.start_soon(self.queues.serve, queue, tasks)
        tasks.start_soon(self.retention.enforce, self.cameras)

    def stop(self, failure: BaseException | None = None) -> None:
        self.failure = self.failure or failure
        self.stopping.set()

    def stuck(self) -> str | None:
        longest = max(scope.running_for for scope in self.ocr.stats().scopes.values())
        if longest > self.settings.stuck_after:
            return f"the device is stuck: one run has taken {longest:.0f} s"
        return None

    def disk_full(self) -> bool:
        return self.store.disk_full or not self.uploads.has_space()

    def problem(self) -> str | None:
        """Why it should be sent no work."""
        if self.stopping.is_set():
            return "the service is stopping"
        return DISK_FULL if self.disk_full() else self.stuck()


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
