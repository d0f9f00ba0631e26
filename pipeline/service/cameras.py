"""The configured cameras, each read into its job for as long as the service runs."""

import logging

import anyio
from anyio.abc import TaskStatus

from streamocr.pipeline.engine.concurrency import Stop
from streamocr.pipeline.records import LANGUAGE
from streamocr.pipeline.service.logs import event
from streamocr.pipeline.service.queues import about
from streamocr.pipeline.sources.inputs import Source
from streamocr.pipeline.sources.progress import Progress
from streamocr.pipeline.store import files, jobs, records
from streamocr.pipeline.store.jobs import Job
from streamocr.pipeline.store.runner import JobRunner
from streamocr.pipeline.store.store import Store

RESTART = 60.0  # seconds


class Cameras:
    def __init__(self, store: Store, runner: JobRunner) -> None:
        self._store, self._runner = store, runner
        self._jobs: dict[str, Job] = {}
        self._endings: dict[str, str] = {}

    @property
    def jobs(self) -> list[Job]:
        return list(self._jobs.values())

    def progress_of(self, job: Job) -> Progress:
        problem = self._endings.get(job.id, None if job.active else "the stream has ended")
        unread = Progress(0, None, "seconds", live=True, connected=False, problem=problem)
        return self._runner.progress_of(job) or unread

    async def keep(self, source: Source, *, task_status: TaskStatus[None]) -> None:
        """The pipeline reconnects by itself. A stream that it gives up is tried again here."""
        spec = files.spec_of(source)
        job = self._jobs[source.name] = await self._store.write_retrying(jobs.start_camera, spec)
        task_status.started()
        while job.active:
            event("camera started", **about(job))
            await self._runner.run(job, source, Stop())
            last = await self._store.read(records.latest, job.number, 1)
            errors = (it.message for it in last if it.type == "error" and it.code != LANGUAGE)
            error = next(errors, None)
            cause = self._endings[job.id] = error or "the stream has ended"
            event("camera ended", logging.WARNING, **about(job), cause=cause)
            if not error:
                return
            await anyio.sleep(RESTART)
            job = self._jobs[source.name] = await self._store.write_retrying(
                jobs.start_camera, spec
            )
