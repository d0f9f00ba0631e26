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
from streamocr.pipeline.store.suspects import OFTEN
from streamocr.stages.errors import HOST, host_fault

UPLOADS = "uploads"
TRIES_FOR_A_SHARE = 120  # about an hour; a folder that was only emptied looks the same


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
        """Until the job has ended. While it pauses, another has its place."""
        stop = self._running[job.number]
        # Crashes with a known cause soon fail their job. Other deaths never do.
        setbacks = 0 if self._store.crashes.last.cause else max(job.crashes - OFTEN + 1, 0)
        now: Job | None = job
        while now and now.active and not stop.requested:
            if setbacks:
                places.release()
                with stop.cancelling():
                    await anyio.sleep(min(2 ** min(setbacks - 1, 10), _longest_pause(now)))
                await places.acquire()
            await self._attempt(now, stop, patient=setbacks < TRIES_FOR_A_SHARE)
            before, now = now, await self._store.read(jobs.numbered, job.number)
            setbacks = 1 + setbacks * (now is not None and now.cursor == before.cursor)
            if now:
                cause = (
                    {"warning" if now.state == "done" else "error": now.error} if now.error else {}
                )
                level = logging.WARNING if now.error else logging.INFO
                event(f"job {now.state}", level, **about(job), records=now.records, **cause)
        del self._running[job.number]
        places.release()
        await self._uploads.release(job)

    async def _attempt(self, job: Job, stop: Stop, *, patient: bool) -> None:
        event("job resumed" if any(job.cursor) else "job started", **about(job))
        try:
            reason = await self._reason_to_withdraw(job, patient)
            source = await self._store.threads.run(self._source_of, job)
        except InputError as fault:
            await self._store.write_retrying(jobs.put_back, job, str(fault))
            return
        if reason:  # its folder takes the file up again once it is there and whole
            await self._store.write_retrying(files.forget, job)
            event("job withdrawn", **about(job), reason=reason)
        else:
            await self._runner.run(job, source, stop)

    async def _reason_to_withdraw(self, job: Job, patient: bool) -> str | None:
        path, run = job.spec.path, self._store.threads.run
        if path and not await run(files.stamp_of, path):
            if patient and job.records and await run(files.may_be_unmounted, path.parent):
                raise InputError("its folder is empty or missing, as an absent share is", HOST)
            return "the file is gone"
        return "the file has changed" if await files.has_changed(self._store, job.spec) else None

    def _source_of(self, job: Job) -> Source:
        spec, name = job.spec, job.spec.options["name"]
        try:  # its options were checked when it was accepted
            options = read_options(self._settings, SourceOptions(**spec.options), check=False)
        except ConfigError as error:  # such as a preset that has been removed since
            return Source(name, host_fault(error) or InputError(str(error), "failed"))
        return Source(name, spec.path or self._uploads.path(job.id), spec.may_be_stray, options)


def _longest_pause(job: Job) -> float:
    """A job that may be killing the service must leave it time for the others."""
    return 600 if job.crashes >= OFTEN else 30


def about(job: Job) -> dict[str, str]:
    return {"job": job.id, "source": job.source}
