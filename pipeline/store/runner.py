"""Runs stored jobs, so that a crash at any moment loses no record and doubles none."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import timedelta
from functools import partial

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream

from streamocr.pipeline.engine.concurrency import Emit, Stop
from streamocr.pipeline.read.cursor import Cursor, Step, steps
from streamocr.pipeline.read.stream import RECORDS_AHEAD, Reader, RecordStream, open_stream
from streamocr.pipeline.records import UPDATES, Checkpoint, Error, Open, Record, Span, from_json
from streamocr.pipeline.sources.inputs import Source
from streamocr.pipeline.sources.progress import Progress
from streamocr.pipeline.store import files, jobs, records
from streamocr.pipeline.store.jobs import Job
from streamocr.pipeline.store.store import Store
from streamocr.pipeline.store.suspects import Suspects
from streamocr.stages.errors import HOST, InputError

HEARTBEAT = 2.0  # seconds; after a crash, a camera's lines end at most this much too early


class JobRunner:
    def __init__(self, store: Store, reader: Reader, *, trial_delay: float = 0) -> None:
        self._store, self._reader = store, reader
        self._streams: dict[int, RecordStream] = {}
        self._suspects = Suspects(store.crashes, trial_delay)

    def progress_of(self, job: Job) -> Progress | None:
        stream = self._streams.get(job.number)
        return next(iter(stream.progress.values()), None) if stream else None

    async def run(
        self, job: Job, source: Source, stop: Stop, emit: Emit[Record] | None = None
    ) -> None:
        """`emit` gets a file's records once they are stored, those of earlier runs first.

        At `stop`, a camera ends its spans, and a file is left at once for a later run. After a
        fault of the host, a file's job is queued again, and only `emit` gets the error.
        """
        if job.spec.kind == "camera":
            await self._run_camera(job, source, stop, emit)
            return
        with stop.cancelling():
            now = await self._tried_alone(job, source) if job.crashes and job.active else job
            if now and emit and now.records:
                await self._replay(now, emit)
            if now and now.active:
                await self._suspects.wait_for_trials()
                await self._run_file(now, source, emit)

    async def _tried_alone(self, job: Job, source: Source) -> Job | None:
        """Up to its first progress, so that no long video holds up the others."""
        async with self._suspects.trial(job, partial(self._is_picture, job)):
            await self._run_file(job, source, None, one_step=True)
            await self._store.write_retrying(jobs.put_back, job)
        return await self._store.read(jobs.numbered, job.number)

    def _is_picture(self, job: Job) -> bool:
        progress = self.progress_of(job)
        return progress is not None and progress.unit == "pages"

    async def _replay(self, job: Job, emit: Emit[Record]) -> None:
        number = 0
        while some := await self._store.read(records.after, number, job.number):
            await _give([from_json(stored.json) for stored in some], emit)
            number = some[-1].number

    async def _run_file(
        self, job: Job, source: Source, emit: Emit[Record] | None, *, one_step: bool = False
    ) -> None:
        """Records are stored in one transaction with the cursor that follows them."""
        write, progress = self._store.write_retrying, None
        if not await write(jobs.start, job):
            return
        async with self._stream(job, source) as stream:
            async for given, cursor in steps(stream):
                progress = self.progress_of(job) or progress
                if not cursor and (change := await self._change_of(job, source)):
                    given = [change]
                if fault := _host_fault_among(given, job):
                    await write(jobs.put_back, job, fault.message)
                    await _give([fault], emit)
                    return
                step = Step([each for each in given if not isinstance(each, UPDATES)], cursor)
                if stream.skipped:
                    await write(jobs.remove, job)
                elif not await write(jobs.advance if cursor else jobs.finish, job, step, progress):
                    return  # it was cancelled, or other content has taken its place
                await _give(given, emit)
                if one_step:
                    return

    async def _change_of(self, job: Job, source: Source) -> Error | None:
        try:
            if await files.has_changed(self._store, job.spec):
                return Error(source.name, "failed", "the file changed while it was read")
        except InputError as error:
            return Error(source.name, error.code, str(error))
        return None

    async def _run_camera(
        self, job: Job, source: Source, stop: Stop, emit: Emit[Record] | None
    ) -> None:
        """A camera cannot be read again, so each record is stored at once, `Open` ones too."""
        write, cursor, is_recording = self._store.write_retrying, job.cursor, False
        sender, receiver = anyio.create_memory_object_stream[Record](RECORDS_AHEAD)

        async def forward() -> None:
            with sender:
                async for record in stream:
                    await sender.send(record)

        async with self._stream(job, source) as stream, anyio.create_task_group() as tasks:
            tasks.start_soon(forward)
            with receiver, stop.calling(stream.finish):
                while (arrived := await _arrivals(receiver)) is not None:
                    progress = self.progress_of(job)
                    if not is_recording and (is_recording := any(map(_has_no_clock, arrived))):
                        await write(jobs.prove_recording, job)
                    before, cursor = cursor, _moved(cursor, arrived, progress)
                    if arrived or cursor != before:
                        kept = [each for each in arrived if not isinstance(each, Checkpoint)]
                        await write(jobs.advance, job, Step(kept, cursor), progress)
                    await _give(arrived, emit)
        if not (is_recording and stop.requested):  # or else it was cut short
            await write(jobs.finish, job, Step((), cursor))

    @asynccontextmanager
    async def _stream(self, job: Job, source: Source) -> AsyncIterator[RecordStream]:
        async with open_stream(self._reader, [source], resume=job.cursor) as stream:
            self._streams[job.number] = stream
            try:
                yield stream
            finally:
                del self._streams[job.number]


def _host_fault_among(given: Sequence[Record], job: Job) -> Error | None:
    """A file that was there when it was registered may be on a share that has gone since."""
    codes = (HOST, "not_found") if job.digest else (HOST,)
    return next((it for it in given if isinstance(it, Error) and it.code in codes), None)


def _moved(cursor: Cursor, arrived: Sequence[Record], progress: Progress | None) -> Cursor:
    """Where a camera's times and ids go on after a restart. Its open lines are in the store."""
    timed = [each for each in arrived if isinstance(each, Checkpoint) and each.shown_at]
    last = timed[-1] if timed else cursor.checkpoint
    if not (last and last.shown_at):
        return cursor
    passed = max(progress.done - last.time, 0) if progress else 0
    next_id = max([last.next_id, *(it.id + 1 for it in arrived if isinstance(it, Open | Span))])
    time, shown_at = round(last.time + passed, 6), last.shown_at + timedelta(seconds=passed)
    return Cursor(
        replace(
            last, time=time, spans=(), pending=(), state=None, next_id=next_id, shown_at=shown_at
        )
    )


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


async def _give(stored: Sequence[Record], emit: Emit[Record] | None) -> None:
    for record in stored:
        if emit:
            await emit(record)
