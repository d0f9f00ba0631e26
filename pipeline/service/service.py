"""Everything that the service does in the background, and what its routes share."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import anyio
from anyio.abc import TaskGroup, TaskStatus

from streamocr import ConfigError, Pipeline
from streamocr.pipeline.config.options import read_options
from streamocr.pipeline.config.settings import Settings
from streamocr.pipeline.engine.concurrency import Stop, first_cause
from streamocr.pipeline.read.picture import probe_picture
from streamocr.pipeline.read.stream import open_stream
from streamocr.pipeline.service.cameras import Cameras
from streamocr.pipeline.service.folders import WatchedFolder
from streamocr.pipeline.service.limits import Capacity, RequestLimit
from streamocr.pipeline.service.queues import UPLOADS, Queues
from streamocr.pipeline.service.retention import Retention
from streamocr.pipeline.service.uploads import UploadFolder
from streamocr.pipeline.sources.inputs import Source, single
from streamocr.pipeline.sources.network.urls import may_be_live, redacted
from streamocr.pipeline.store import jobs
from streamocr.pipeline.store.runner import JobRunner
from streamocr.pipeline.store.store import Store

CAMERAS_FIRST = 15.0  # seconds after a crash, so that no file is blamed for a camera's
DISK_FULL = "the disk is full; what was accepted is intact, and goes on when there is space"


class Service:
    def __init__(self, ocr: Pipeline, store: Store, stop: Stop, capacity: Capacity) -> None:
        self.ocr = ocr
        self.store = store
        self.settings = settings = ocr.settings.service
        has_cameras = any(may_be_live(entry.input) for entry in ocr.settings.inputs)
        self.runner = JobRunner(store, ocr.reader, trial_delay=CAMERAS_FIRST * has_cameras)
        self.uploads = UploadFolder(settings.data, store, capacity.uploads)
        self.queues = Queues(store, self.runner, self.uploads, ocr.settings)
        self.cameras = Cameras(store, self.runner)
        self.retention = Retention(store, self.uploads, settings.retention_days)
        self.waiting_jobs = RequestLimit(settings.max_waiting_jobs, "waiting jobs")
        self.waiting_images = RequestLimit(settings.max_waiting_images, "waiting images")
        self.listeners = RequestLimit(min(settings.max_listeners, capacity.listeners), "listeners")
        self.started = time.monotonic()
        self.stop = stop
        self.failure: BaseException | None = None

    async def run(self, inputs: Sequence[Source], *, task_status: TaskStatus[None]) -> None:
        """Until `stop`. Whatever fails here stops the service, as its `failure`."""
        await self.uploads.sweep()
        serving = False
        try:
            async with anyio.create_task_group() as tasks:
                await self._start(inputs, tasks)
                task_status.started()
                serving = True
                await self.stop.wait()
                tasks.cancel_scope.cancel()
        except ExceptionGroup as group:
            if not serving:
                raise
            self.fail(first_cause(group))  # requests in progress are still answered
        if not self.failure:  # now, as closing a stuck pipeline never ends
            await self.store.requeue()

    async def _start(self, inputs: Sequence[Source], tasks: TaskGroup) -> None:
        if any(source.live for source in inputs):
            # Lanes compile on first use, and a camera would drop its frames meanwhile.
            pictures = [probe_picture()] * self.ocr.reader.in_flight
            async with open_stream(self.ocr.reader, pictures) as frames:
                async for _ in frames:
                    pass
        queues = {UPLOADS, *await self.store.read(jobs.queues)}
        for source in inputs:
            if source.live:
                await tasks.start(self.cameras.keep, source)
            else:
                folder = WatchedFolder(source, self.store, self.settings.settle)
                tasks.start_soon(folder.watch)
                queues.add(folder.queue)
        for queue in queues:
            tasks.start_soon(self.queues.serve, queue, tasks)
        tasks.start_soon(self.retention.enforce, self.cameras)

    def fail(self, failure: BaseException) -> None:
        self.failure = self.failure or failure
        self.stop.request()

    def stuck(self) -> str | None:
        longest = max(scope.running_for for scope in self.ocr.stats().scopes.values())
        if longest > self.settings.stuck_after:
            return f"the device is stuck: one run has taken {longest:.0f} s"
        return None

    def disk_full(self) -> bool:
        return self.store.disk_full or not self.uploads.has_space()

    def problem(self) -> str | None:
        """Why it should be sent no work."""
        if self.stop.requested:
            return "the service is stopping"
        return DISK_FULL if self.disk_full() else self.stuck()


def configured_inputs(settings: Settings) -> list[Source]:
    """Cameras and folders. Refuses anything else, before any slow work is done."""
    sources = {}
    for entry in settings.inputs:
        source = replace(single(entry.input, entry.name), options=read_options(settings, entry))
        if source.live:
            key, advice = source.name, "give each camera a `name` of its own"
        elif isinstance(source.content, Path) and source.content.is_dir():
            key, advice = str(source.content.resolve()), "a folder is watched in one way"
        else:
            shown = redacted(entry.input)
            raise ConfigError(f"inputs: {shown} is neither a folder nor a live stream's URL")
        if key in sources:
            raise ConfigError(f"inputs: {key} is listed twice; {advice}")
        sources[key] = source
    return list(sources.values())
