"""Reads jobs into the store, so that a crash at any moment loses no record and doubles none."""

import math
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from dataclasses import replace
from datetime import timedelta
from typing import Any, Protocol

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream

from pipeline.config import for_source
from pipeline.delivery import Deliveries
from pipeline.records import Checkpoint, Frame, Open, Record, Span
from pipeline.runner import Emit
from pipeline.settings import Settings
from pipeline.settings.sources import SourceOptions, page_ranges
from pipeline.sources.inputs import Source
from pipeline.sources.progress import Progress
from pipeline.store import jobs
from pipeline.store.jobs import Job, Step
from pipeline.store.store import Store
from stages.devices.cores import usable_cores

HEARTBEAT = 2.0  # seconds; after a crash, a camera's lines end at most this much too early


class Ocr(Protocol):
    """What the store needs of a `Pipeline`."""

    @property
    def settings(self) -> Settings: ...

    def stream(
        self, inputs: Any, *, updates: bool, resume: Checkpoint | None
    ) -> AbstractAsyncContextManager[Deliveries]: ...


def files_at_once(settings: Settings) -> int:
    """Enough to keep the device fed."""
    return settings.in_flight or 2 * min(max(usable_cores(), 2), 8)


async def _discard(record: Record) -> None:
    pass


class Recorder:
    def __init__(self, store: Store, ocr: Ocr) -> None:
        self._store = store
        self._ocr = ocr
        self._streams: dict[int, Deliveries] = {}
        self._pages_before: dict[int, int] = {}
        self._cameras: set[Deliveries] = set()
        self._finishing = False

    @property
    def progress(self) -> dict[str, Progress]:
        streams = self._streams.values()
        return {name: each for stream in streams for name, each in stream.progress.items()}

    def progress_of(self, job: Job) -> Progress | None:
        stream = self._streams.get(job.number)
        now = next(iter(stream.progress.values()), None) if stream else None
        before = self._pages_before.get(job.number)
        if now and now.total and before:
            return replace(now, done=before + now.done, total=before + now.total)
        return now

    async def read_file(
        self, job: Job, source: Source, emit: Emit[Record] = _discard
    ) -> Step | None:
        """Stores all but the last step, which it gives for `jobs.finish`. None for a stray file.

        Records wait for a place to resume from, and are stored with it: a video's checkpoint, or
        the page after theirs. They go to `emit` once they are stored.
        """
        held: list[Record] = []
        progress = None

        async def commit(checkpoint: Checkpoint | None, next_page: int | None) -> None:
            step = Step(_lasting(held), progress, checkpoint, next_page)
            await self._store.insist(jobs.advance, job, step)
            for record in held:
                await emit(record)
            held.clear()

        async with self._stream(job, source) as stream:
            async for record in stream:
                progress = self.progress_of(job) or progress
                if held and isinstance(page := held[-1], Frame) and page.time is None:
                    await commit(None, page.index + 2)  # only now is it sure that more follow
                held.append(record)
                if isinstance(record, Checkpoint):
                    await commit(record, None)
        return None if stream.skipped else Step(held, progress)

    async def conclude(self, job: Job, last: Step | None, emit: Emit[Record] = _discard) -> None:
        if last is None:
            await self._store.insist(jobs.remove, job)
            return
        await self._store.insist(jobs.finish, job, last._replace(records=_lasting(last.records)))
        for record in last.records:
            await emit(record)

    async def read_camera(self, job: Job, source: Source, emit: Emit[Record] = _discard) -> None:
        """A camera cannot be read again, so each record is stored at once, `Open` ones too."""
        place, is_recording = _Place(job.checkpoint), False
        async with self._stream(job, source) as stream, anyio.create_task_group() as tasks:
            sender, receiver = anyio.create_memory_object_stream[Record](256)

            async def forward() -> None:
                with sender:
                    async for record in stream:
                        await sender.send(record)

            tasks.start_soon(forward)
            with receiver, self._as_camera(stream):
                while (arrived := await _arrivals(receiver)) is not None:
                    progress = self.progress_of(job)
                    if not is_recording and (is_recording := any(map(_has_no_clock, arrived))):
                        await self._store.insist(jobs.prove_recording, job)
                    if place.move(arrived, progress) or arrived:
                        kept = [each for each in arrived if not isinstance(each, Checkpoint)]
                        step = Step(kept, progress, place.checkpoint)
                        await self._store.insist(jobs.advance, job, step)
                    for record in arrived:
                        await emit(record)
        if not (is_recording and self._finishing):  # or else it was cut short
            await self._store.insist(jobs.finish, job, Step((), None, place.checkpoint))

    def finish_cameras(self) -> None:
        self._finishing = True
        for stream in self._cameras:
            stream.finish()

    @contextmanager
    def _as_camera(self, stream: Deliveries) -> Iterator[None]:
        self._cameras.add(stream)
        try:
            yield
        finally:
            self._cameras.remove(stream)

    @asynccontextmanager
    async def _stream(self, job: Job, source: Source) -> AsyncIterator[Deliveries]:
        options = dict(job.order.options)
        if job.next_page:
            own = SourceOptions(**options)
            pages = (await anyio.to_thread.run_sync(for_source, self._ocr.settings, own)).pages
            options["pages"] = _pages_from(job.next_page, pages or "1-")
        opened = self._ocr.stream(source, updates=True, resume=job.checkpoint, **options)
        async with opened as self._streams[job.number]:
            self._pages_before[job.number] = job.records if job.next_page else 0
            try:
                yield self._streams[job.number]
            finally:
                del self._streams[job.number], self._pages_before[job.number]


class _Place:
    """Where a camera's times and ids go on after a restart. Its open lines are in the store."""

    def __init__(self, checkpoint: Checkpoint | None) -> None:
        self.checkpoint = checkpoint
        self._next_id = 0

    def move(self, records: Sequence[Record], progress: Progress | None) -> bool:
        before = self.checkpoint
        for record in records:
            if isinstance(record, Checkpoint) and record.shown_at:
                self.checkpoint = replace(record, spans=(), pending=())
            elif isinstance(record, Open | Span):
                self._next_id = max(self._next_id, record.id + 1)
        if last := self.checkpoint:
            passed = max(progress.done - last.time, 0) if progress else 0
            self.checkpoint = replace(
                last,
                time=round(last.time + passed, 6),
                next_id=max(last.next_id, self._next_id),
                shown_at=last.shown_at and last.shown_at + timedelta(seconds=passed),
            )
        return self.checkpoint != before


async def _arrivals(receiver: MemoryObjectReceiveStream[Record]) -> list[Record] | None:
    """All that has come, or nothing after a heartbeat's wait. None at the end."""
    try:
        with anyio.move_on_after(HEARTBEAT):
            first = await receiver.receive()
            waiting = receiver.statistics().current_buffer_used
            return [first, *(receiver.receive_nowait() for _ in range(waiting))]
    except anyio.EndOfStream:
        return None
    return []


def _has_no_clock(record: Record) -> bool:
    return isinstance(record, Checkpoint) and not record.shown_at


def _lasting(records: Sequence[Record]) -> list[Record]:
    return [record for record in records if not isinstance(record, Open | Checkpoint)]


def _pages_from(page: int, pages: str) -> str:
    ranges = ((max(first, page), last) for first, last in page_ranges(pages) if last >= page)
    return ",".join(f"{first}-{'' if last == math.inf else last}" for first, last in ranges)
