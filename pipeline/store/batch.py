"""`streamocr run -o out.db`: each input is a job, so a second run reads only what is left."""

import logging
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import TaskGroup

from pipeline.config import for_source
from pipeline.delivery import Deliveries, Delivery
from pipeline.records import Record, from_json
from pipeline.runner import Emit, InOrder
from pipeline.settings.sources import Extent, SourceOptions
from pipeline.sources.inputs import Source
from pipeline.sources.progress import Progress
from pipeline.sources.urls import Url
from pipeline.store import files, jobs, records
from pipeline.store.jobs import Job, Order
from pipeline.store.recorder import Ocr, Recorder, files_at_once
from pipeline.store.store import Store, open_store
from stages.errors import InputError

RECORDS_AHEAD = 256
# The same file, read in another way, is another job.
WAY = {"models", "language", "scopes", "detector", "recognizer", "video", *Extent.model_fields}

log = logging.getLogger("streamocr")


class Batch:
    def __init__(self, store: Store, ocr: Ocr) -> None:
        self._store = store
        self._ocr = ocr

    @asynccontextmanager
    async def stream(
        self, sources: Iterable[Source], **options: Any
    ) -> AsyncIterator["StoredStream"]:
        """As `Pipeline.stream` with `updates`, also giving what earlier runs stored."""
        stream = StoredStream(self._store, self._ocr, sources, SourceOptions(**options))
        async with stream.running():
            yield stream


@asynccontextmanager
async def open_batch(path: Path, ocr: Ocr, *, overwrite: bool) -> AsyncIterator[Batch]:
    async with open_store(path, overwrite=overwrite) as store:
        yield Batch(store, ocr)


class StoredStream(Deliveries):
    """Records once they are stored: those of files in input order, and of cameras as they come."""

    def __init__(
        self, store: Store, ocr: Ocr, sources: Iterable[Source], options: SourceOptions
    ) -> None:
        super().__init__()
        self._store, self._sources = store, sources
        self._recorder = Recorder(store, ocr)
        self._options = options.model_dump(mode="json", exclude_none=True)
        way = for_source(ocr.settings, options).model_dump_json(include=WAY, exclude_defaults=True)
        self._queue = f"run {files.short_digest(way + (options.name or ''))}"
        self._warned = False
        self._order = InOrder[Delivery](files_at_once(ocr.settings), RECORDS_AHEAD)
        self._started: set[int] = set()
        self._files = anyio.CancelScope()

    @property
    def progress(self) -> Mapping[str, Progress]:
        return self._recorder.progress

    def finish(self) -> None:
        """Files stop at once, as the next run goes on with them."""
        self._files.cancel()
        self._recorder.finish_cameras()

    async def _produce(self, deliverers: TaskGroup) -> None:
        async with anyio.create_task_group() as cameras:
            with self._files:
                async with anyio.create_task_group() as tasks:
                    self._deliver(self._order, tasks)
                    await self._admit_all(tasks, cameras)

    async def _admit_all(self, tasks: TaskGroup, cameras: TaskGroup) -> None:
        each = iter(self._sources)
        while source := await anyio.to_thread.run_sync(next, each, None):
            options = self._options | {"name": source.name}
            job: Job | None
            if source.live:
                job = await self._store.write(jobs.start_camera, options, files.key_of(source))
            else:
                job = await self._job_for(source, options)
            if not job:
                self.skipped += source.may_be_stray
            elif job.order.kind == "camera":
                emit = partial(_with_origin, source, self._sender.send)
                cameras.start_soon(self._recorder.read_camera, job, source, emit)
            elif job.number not in self._started:  # a file may be named twice
                self._started.add(job.number)
                await self._order.start(tasks, partial(self._read, job, source))
        self._order.end()

    async def _job_for(self, source: Source, options: dict[str, Any]) -> Job | None:
        if source.may_be_stray and isinstance(source.content, InputError):
            return None
        key = files.key_of(source)
        if not self._warned and await self._store.read(files.is_in_another_queue, self._queue, key):
            log.warning("%s is stored with other settings too; the store keeps both", source.name)
            self._warned = True
        order = Order("file", self._queue, options, key, source.may_be_stray)
        job = await files.enrol(self._store, order)
        if job and job.state == "failed" and _may_mend(job, source):
            await self._store.write(files.forget, job)
            job = await files.enrol(self._store, order)
        return job

    async def _read(self, job: Job, source: Source, deliver: Emit[Delivery]) -> None:
        emit, number = partial(_with_origin, source, deliver), 0
        while job.records and (some := await self._store.read(records.after, number, job.number)):
            for stored in some:
                await emit(from_json(stored.json))
            number = some[-1].number
        if job.active:
            await self._store.write(jobs.start, job)
            named = Source(job.order.options["name"], source.content, source.may_be_stray)
            last = await self._recorder.read_file(job, named, emit)
            self.skipped += last is None
            await self._recorder.conclude(job, last, emit)


def _may_mend(job: Job, source: Source) -> bool:
    """Whether a failure may have been the device's or the network's."""
    is_remote = isinstance(source.content, Url)
    return job.error_code == "failed" or (is_remote and job.error_code != "crashed")


async def _with_origin(source: Source, deliver: Emit[Delivery], record: Record) -> None:
    await deliver((source, record))
