"""Runs stored jobs. Uploads and each folder have their own queue, so none holds up another."""

import logging

import anyio
from anyio.abc import TaskGroup

from streamocr import ConfigError, InputError
from streamocr.pipeline.config.options import read_options
from streamocr.pipeline.config.settings import Settings
from streamocr.pipeline.config.sources import SourceOptions
from streamocr.pipeline.engine.concurrency import Stop
from streamocr.pipeline.service.logs import event
from streamocr.pipeline.service.uploads import UploadFolder
from streamocr.pipeline.sources.inputs import Source
from streamocr.pipeline.store import files, jobs
from streamocr.pipeline.store.jobs import Job
from streamocr.pipeline.store.runner import JobRunner
from streamocr.pipeline.store.store import Store

UPLOADS = "uploads"


class Queues:
    def __init__(
        self, store: Store, runner: JobRunner, uploads: UploadFolder, settings: Settings
    ) -> None:
        self._store, self._runner, self._uploads, self._settings = store, runner, uploads, settings
        self._running: dict[int, Stop] = {}

    async def serve(self, queue: str, tasks: TaskGroup) -> None:
        places, latest = anyio.Semaphore(self._settings.service.jobs_at_once), 0
        while True:
            await places.acquire()
            job = await self._store.wait_for(jobs.next_queued, queue, latest)
            latest, self._running[job.number] = job.number, Stop()
            tasks.start_soon(self._run, job, places)

    def stop(self, job: Job) -> None:
        if stop := self._running.get(job.number):
            stop.request()

    async def _run(self, job: Job, places: anyio.Semaphore) -> None:
        event("job resumed" if any(job.cursor) else "job started", **about(job))
        if reason := await self._reason_to_withdraw(job):
            # Its folder takes the file up again once it is there and whole.
            await self._store.write_retrying(files.forget, job)
            event("job withdrawn", **about(job), reason=reason)
        else:
            source = await self._store.threads.run(self._source_of, job)
            await self._runner.run(job, source, self._running[job.number])
        del self._running[job.number]
        places.release()
        await self._uploads.release(job)
        if ended := await self._store.read(jobs.numbered, job.number):
            level = logging.WARNING if ended.error else logging.INFO
            cause = {"error": ended.error} if ended.error else {}
            event(f"job {ended.state}", level, **about(job), records=ended.records, **cause)

    async def _reason_to_withdraw(self, job: Job) -> str | None:
        if job.spec.path and not await self._store.threads.run(files.stamp_of, job.spec.path):
            return "the file is gone"
        return "the file has changed" if await files.has_changed(self._store, job.spec) else None

    def _source_of(self, job: Job) -> Source:
        spec, name = job.spec, job.spec.options["name"]
        try:  # its options were checked when it was accepted
            options = read_options(self._settings, SourceOptions(**spec.options), check=False)
        except ConfigError as error:  # such as a preset that has been removed since
            return Source(name, InputError(str(error), "failed"))
        return Source(name, spec.path or self._uploads.path(job.id), spec.may_be_stray, options)


def about(job: Job) -> dict[str, str]:
    return {"job": job.id, "source": job.source}
