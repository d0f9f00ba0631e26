"""A stream: inputs read a few at a time, and their records delivered in order."""

import logging
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import anyio
from anyio.abc import TaskGroup

from pipeline.concurrency import first_cause
from pipeline.inference import inferred
from pipeline.reader import Reader
from pipeline.records import UPDATES, Checkpoint, Error, Frame, Record
from pipeline.runner import Emit, InOrder
from pipeline.sources.inputs import Inputs, Source, each_input, expand
from pipeline.sources.media import Contents, load_page, survey
from pipeline.sources.progress import Progress
from stages.errors import DeviceLostError, InputError, SetupError

RECORDS_AHEAD = 256  # what a video may produce before its reader catches up
VIDEOS_AT_ONCE = 2  # one decodes while the other waits for the device

log = logging.getLogger("streamocr")


@dataclass(frozen=True)
class StreamOptions:
    name: str | None
    updates: bool
    pictures: bool
    resume: Checkpoint | None


class RecordStream:
    """An async iterator of records, for one reader. `skipped` counts hidden and stray files."""

    def __init__(self, reader: Reader, inputs: Inputs, options: StreamOptions) -> None:
        self._reader = reader
        self._inputs = inputs
        self._options = options
        self._resume = options.resume
        at_once = reader.settings.in_flight or 2 * reader.engine.device.lanes
        self._order = InOrder[Record](at_once, RECORDS_AHEAD)
        self._videos = anyio.Semaphore(VIDEOS_AT_ONCE)
        self._videos_named = Counter[str]()
        self._admission = anyio.CancelScope()
        self._failure: BaseException | None = None
        self._progress: dict[str, Progress] = {}
        self.skipped = 0

    @property
    def progress(self) -> Mapping[str, Progress]:
        """A snapshot of each source that is being read, by name."""
        return dict(self._progress)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Record:
        try:
            return await self._order.receive()
        except (anyio.EndOfStream, anyio.ClosedResourceError):
            if not self._failure:
                raise StopAsyncIteration from None
        raise self._failure

    def finish(self) -> None:
        """Take no more input. Pictures in flight are still delivered, and videos end here."""
        self._admission.cancel()

    @asynccontextmanager
    async def _running(self) -> AsyncIterator[Self]:
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._produce)
                yield self
        finally:
            self._order.close()

    async def _produce(self) -> None:
        try:
            async with anyio.create_task_group() as tasks:
                try:
                    with self._admission:
                        await self._admit_all(tasks)
                except Exception as error:  # the caller's iterable failed; deliver the rest first
                    self._failure = error
        except ExceptionGroup as group:
            self._failure = first_cause(group)
        finally:
            self._order.end()

    async def _admit_all(self, tasks: TaskGroup) -> None:
        threads = self._reader.engine.threads
        async with aclosing(each_input(self._inputs)) as items:
            async for item in items:
                sources = expand(item, self._options.name)
                while source := await threads.run(next, sources, None):
                    if not self._resume or self._resume.source == source.name:
                        await self._admit(tasks, source)
        if self._resume:
            raise SetupError(f"the checkpoint is of '{self._resume.source}', not of these inputs")

    async def _admit(self, tasks: TaskGroup, source: Source) -> None:
        async def start(producer: Callable[[Emit[Record]], Awaitable[None]]) -> None:
            await self._order.start(tasks, partial(_guarded, source, producer))

        try:
            contents = await self._reader.engine.threads.run(survey, source)
            indices = contents.chosen(self._reader.settings.pages)
        except InputError as error:
            if source.may_be_stray and error.code in ("unsupported", "unreadable"):
                self.skipped += 1
            elif not self._resume:
                record = Error(source.name, error.code, str(error))
                await start(lambda emit: emit(record))
            return
        if contents.kind == "video":
            namesakes = self._videos_named[source.name]
            self._videos_named[source.name] += 1
            if not self._resume or self._resume.namesakes == namesakes:
                resume, self._resume = self._resume, None
                await self._videos.acquire()
                await start(partial(self._read_video, source, namesakes, resume))
            return
        for index in () if self._resume else indices:
            await start(partial(self._read_page, source, contents, index))

    async def _read_page(
        self, source: Source, contents: Contents, index: int, emit: Emit[Record]
    ) -> None:
        await emit(await read_page(self._reader, source, contents, index, self._options.pictures))

    async def _read_video(
        self, source: Source, namesakes: int, resume: Checkpoint | None, emit: Emit[Record]
    ) -> None:
        from pipeline.video.session import read_video  # `survey` has loaded the decoder by now

        async def emit_wanted(record: Record) -> None:
            if isinstance(record, Checkpoint):
                record = replace(record, namesakes=namesakes)
            if self._options.updates or not isinstance(record, UPDATES):
                await emit(record)

        try:
            await read_video(
                self._reader, source, resume, emit_wanted, lambda: self._admission.cancel_called
            )
        finally:
            self._videos.release()


async def read_page(
    reader: Reader, source: Source, contents: Contents, index: int, keep_picture: bool = False
) -> Frame:
    picture = await reader.engine.threads.run(load_page, source, contents, index)
    height, width = picture.shape[:2]
    if reader.settings.reads_text:
        lines, result = await reader.lines(picture), None
    else:
        lines, result = await inferred(reader.engine, picture)
    kept = picture if keep_picture else None
    return Frame(source.name, index, None, width, height, lines, result=result, picture=kept)


async def _guarded(
    source: Source, producer: Callable[[Emit[Record]], Awaitable[None]], emit: Emit[Record]
) -> None:
    """Whatever goes wrong with one input becomes its `error` record."""
    try:
        await producer(emit)
    except Exception as failure:
        error = first_cause(failure)
        if isinstance(error, DeviceLostError | SetupError):
            raise
        if not isinstance(error, InputError):
            log.debug("reading %r failed", source.name, exc_info=error)
            error = InputError(f"{type(error).__name__}: {error}", "failed")
        await emit(Error(source.name, error.code, str(error)))
