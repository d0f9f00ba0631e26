"""`streamocr run -o out.db`: each input is a job, so a second run reads only what is left."""

import logging
from collections.abc import AsyncGenerator
from dataclasses import replace
from functools import partial

from streamocr.pipeline.config.options import SECTIONS, ReadOptions
from streamocr.pipeline.config.settings import Settings
from streamocr.pipeline.engine.concurrency import Emit
from streamocr.pipeline.read.stream import Admitted, Part, Reader
from streamocr.pipeline.records import Record
from streamocr.pipeline.store import files, jobs
from streamocr.pipeline.store.jobs import Job
from streamocr.pipeline.store.runner import JobRunner
from streamocr.pipeline.store.store import Store

# The same file, read with another value of one of these, is another job.
DECISIVE = SECTIONS | {"models", "precision", "language", "scopes", "input_shape", "input_dims"}

log = logging.getLogger("streamocr")


class StoreReader:
    """Gives records once they are stored, and also those that earlier runs stored."""

    def __init__(
        self, store: Store, reader: Reader, settings: Settings, *, retry: bool = False
    ) -> None:
        self._retry = retry
        self.threads, self.in_flight = store.threads, reader.in_flight
        self._store, self._settings, self._runner = store, settings, JobRunner(store, reader)
        self._started: set[int] = set()
        self._warned = False

    async def parts(self, admitted: Admitted) -> AsyncGenerator[Part]:
        store, source = self._store, admitted.source
        queue = queue_for(self._settings, source.options)
        spec = await self.threads.run(files.spec_of, source, queue)
        if source.live:
            job: Job | None = await store.write(jobs.start_camera, spec)
        else:
            if not self._warned and await store.read(files.is_in_another_queue, spec):
                log.warning("%s is stored with other settings too; both are kept", source.name)
                self._warned = True
            job = await files.register(store, spec)
            if job and self._retry and job.state == "failed" and job.number not in self._started:
                job = await store.write(files.retry, job)
        if job and job.number not in self._started:  # a file may be named twice
            self._started.add(job.number)
            yield partial(self._run, job, admitted)

    async def _run(self, job: Job, admitted: Admitted, deliver: Emit[Record]) -> None:
        async def emit(record: Record) -> None:
            admitted.report(self._runner.progress_of(job))
            await deliver(record)

        source = replace(admitted.source, name=job.spec.options["name"])
        await self._runner.run(job, source, admitted.stop, emit)
        admitted.report(None)


def queue_for(settings: Settings, options: ReadOptions) -> str:
    """Stores hold these names, so the same settings must give the same name in every release."""
    own = settings.model_copy(update={key: getattr(options, key) for key in SECTIONS})
    way = own.model_dump_json(include=DECISIVE, exclude_defaults=True)
    return f"run {files.short_digest(way + (options.given.name or ''))}"
