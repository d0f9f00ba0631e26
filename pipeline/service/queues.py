"""Runs stored jobs. Uploads and each folder have their own queue, so none holds up another."""

import logging

import anyio
from anyio.abc import TaskGroup

from pipeline import DeviceLostError, Error
from pipeline.service.logs import event, log
from pipeline.service.uploads import UploadFolder
from pipeline.sources.inputs import Source
from pipeline.store import files, jobs
from pipeline.store.database import StoreError
from pipeline.store.jobs import Job, Step
from pipeline.store.recorder import Recorder
from pipeline.store.store import Store

UPLOADS = "uploads"


class Queues:
    def __init__(
        self, store: Store, recorder: Recorder, uploads: UploadFolder, at_once: int
    ) -> None:
        self._store = store
        self._recorder = recorder
        self._uploads = uploads
        self._at_once = at_once
        self._running: dict[int, anyio.CancelScope] = {}

    async def serve(self, queue: str, tasks: TaskGroup) -> None:
        places = anyio.Semaphore(self._at_once)
        while True:
            await places.acquire()
            job = await self._next(queue)
            self._running[job.number] = anyio.CancelScope()
            tasks.start_soon(self._run, job, places)

    async def cancel(self, job: Job) -> None:
        await self._store.write(jobs.cancel, job)
        self.stop(job)
        await self._uploads.release(job)

    def stop(self, job: Job) -> None:
        if scope := self._running.get(job.number):
            scope.cancel()

    async def _next(self, queue: str) -> Job:
        while True:
            changed = self._store.changed
            if not await self._store.read(jobs.next_in_line, queue):
                await changed.wait()
            elif job := await self._store.insist(jobs.claim, queue):
                return job

    async def _run(self, job: Job, places: anyio.Semaphore) -> None:
        event("job resumed" if job.checkpoint or job.next_page else "job started", **about(job))
        try:
            with self._running[job.number]:
                await self._read(job)
        finally:
            del self._running[job.number]
            places.release()
        await self._uploads.release(job)
        if ended := await self._store.read(jobs.numbered, job.number):
            level = logging.WARNING if ended.error else logging.INFO
            cause = {"error": ended.error} if ended.error else {}
            event(f"job {ended.state}", level, **about(job), records=ended.records, **cause)

    async def _read(self, job: Job) -> None:
        order, name = job.order, job.order.options["name"]
        if order.path and not await anyio.to_thread.run_sync(files.stamp_of, order.path):
            await self._withdraw(job, "the file is gone")
        elif not await self._withdrawn_if_changed(job):
            source = Source(name, order.path or self._uploads.path(job.id), order.may_be_stray)
            try:
                last = await self._recorder.read_file(job, source)
            except (DeviceLostError, StoreError):
                raise
            except Exception as error:  # such as a preset that has been removed since
                log.exception("job %s could not be read", job.id)
                last = Step([Error(name, "failed", str(error))])
            if not await self._withdrawn_if_changed(job):
                await self._recorder.conclude(job, last)

    async def _withdrawn_if_changed(self, job: Job) -> bool:
        changed = bool(job.order.path) and await files.has_changed(self._store, job.order)
        if changed:
            await self._withdraw(job, "the file has changed")
        return changed

    async def _withdraw(self, job: Job, reason: str) -> None:
        """Its folder takes the file up again once it is there and whole."""
        await self._store.insist(files.forget, job)
        event("job withdrawn", **about(job), reason=reason)


def about(job: Job) -> dict[str, str]:
    return {"job": job.id, "source": job.source}
