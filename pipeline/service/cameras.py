"""The configured cameras, each read into its job for as long as the service runs."""

import logging
from collections.abc import Sequence
from functools import partial

import anyio
import cv2
import numpy as np
from anyio.abc import TaskGroup, TaskStatus

from pipeline import Pipeline
from pipeline.service.logs import event
from pipeline.service.queues import about
from pipeline.settings.sources import ConfiguredInput
from pipeline.sources.inputs import single
from pipeline.sources.progress import Progress
from pipeline.store import files, jobs, records
from pipeline.store.jobs import Job
from pipeline.store.recorder import Recorder, files_at_once
from pipeline.store.store import Store

RESTART = 60.0  # seconds


class Cameras:
    def __init__(self, ocr: Pipeline, store: Store, recorder: Recorder) -> None:
        self._ocr = ocr
        self._store = store
        self._recorder = recorder
        self._jobs: dict[str, Job] = {}
        self._endings: dict[str, str] = {}

    @property
    def jobs(self) -> list[Job]:
        return list(self._jobs.values())

    def progress_of(self, job: Job) -> Progress:
        problem = self._endings.get(job.id, None if job.active else "the stream has ended")
        unread = Progress(0, None, "seconds", live=True, connected=False, problem=problem)
        return self._recorder.progress_of(job) or unread

    async def start(self, entries: Sequence[ConfiguredInput], tasks: TaskGroup) -> None:
        if entries:
            await self._warm_up()
        for entry in entries:
            await tasks.start(self._keep, entry)

    async def _warm_up(self) -> None:
        """Lanes compile on first use, and a camera would drop its frames meanwhile."""
        picture = np.full((96, 320, 3), 255, np.uint8)
        cv2.putText(picture, "2468", (20, 60), cv2.FONT_HERSHEY_SIMPLEX, 1.5, (0, 0, 0), 3)
        pictures = [picture] * files_at_once(self._ocr.settings)
        async with self._ocr.stream(pictures, roi=(0, 0, 1, 1)) as frames:
            async for _ in frames:
                pass

    async def _keep(self, entry: ConfiguredInput, *, task_status: TaskStatus[None]) -> None:
        """The pipeline reconnects by itself. A stream that it gives up is tried again here."""
        source = single(entry.input, entry.name)
        options = entry.model_dump(mode="json", exclude={"input"}, exclude_none=True)
        options["name"] = source.name
        start = partial(self._store.insist, jobs.start_camera, options, files.key_of(source))
        job = self._jobs[source.name] = await start()
        task_status.started()
        while job.active:
            event("camera started", **about(job))
            await self._recorder.read_camera(job, source)
            last = await self._store.read(records.latest, job.number, 1)
            error = next((record.message for record in last if record.type == "error"), None)
            cause = self._endings[job.id] = error or "the stream has ended"
            event("camera ended", logging.WARNING, **about(job), cause=cause)
            if not error:
                return
            await anyio.sleep(RESTART)
            job = self._jobs[source.name] = await start()
