"""A stream: inputs admitted a few at a time, and their records delivered in order.

Its `Reader` may be this process, a cluster, or a store in front of either.
"""

from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol, Self, TypeAlias
from weakref import WeakSet

import anyio
from anyio.abc import TaskGroup

from streamocr.pipeline.config.options import ReadOptions
from streamocr.pipeline.engine.concurrency import Emit, InOrder, Stop, first_cause, in_own_task
from streamocr.pipeline.engine.threads import Threads
from streamocr.pipeline.read.cursor import START, Cursor
from streamocr.pipeline.records import (
    LANGUAGE,
    UPDATES,
    Checkpoint,
    Error,
    Frame,
    Record,
    language_error,
)
from streamocr.pipeline.sources.faults import as_fault
from streamocr.pipeline.sources.inputs import DEFAULTS, Input, Inputs, Source, each_input, expand
from streamocr.pipeline.sources.media import Contents, survey
from streamocr.pipeline.sources.progress import Progress
from streamocr.stages.errors import InputError, SetupError

RECORDS_AHEAD = 256  # what a source may produce before its reader catches up
PICTURES_AHEAD = 2
VIDEOS_AT_ONCE = 2  # one decodes while the other waits for the device
DOWNLOADS_AT_ONCE = 4

Part: TypeAlias = Callable[[Emit[Record]], Awaitable[None]]
Delivery: TypeAlias = tuple[Source, Record]


class Turns:
    """What the sources of one stream share."""

    def __init__(self) -> None:
        self.videos = anyio.Semaphore(VIDEOS_AT_ONCE)
        self.downloads = anyio.Semaphore(DOWNLOADS_AT_ONCE)
        """For each URL that may prove to be a file."""


@dataclass(frozen=True)
class Admitted:
    source: Source
    surveyed: Contents | InputError
    cursor: Cursor
    stop: Stop
    turns: Turns
    report: Callable[[Progress | None], None]
    """None says that the source has been read."""

    @property
    def contents(self) -> Contents:
        if isinstance(self.surveyed, InputError):
            raise self.surveyed
        return self.surveyed


class Reader(Protocol):
    @property
    def threads(self) -> Threads: ...

    @property
    def in_flight(self) -> int:
        """How many parts should run at once."""

    def parts(self, admitted: Admitted, /) -> AsyncGenerator[Part]:
        """The source as pieces of work that may run side by side, such as its pages."""


class RecordStream:
    """An async iterator of records, for one consumer. `skipped` counts hidden and stray files."""

    def __init__(
        self, reader: Reader, options: ReadOptions, updates: bool, resume: Cursor, surveys: bool
    ) -> None:
        self._surveys = surveys
        self.skipped = 0
        self._reader, self._options, self._updates, self._resume = reader, options, updates, resume
        self._sender, self._receiver = anyio.create_memory_object_stream[Delivery]()
        self._failure: BaseException | None = None
        self._stop, self._turns = Stop(), Turns()
        self._videos_named, self._live_named = Counter[str](), Counter[str]()
        self._progress: dict[Source, Progress] = {}
        self._warned = WeakSet[Source]()

    @property
    def progress(self) -> Mapping[str, Progress]:
        """A snapshot of each source that is being read, by name."""
        return {source.name: progress for source, progress in self._progress.items()}

    def finish(self) -> None:
        """Take no more input. Pictures in flight are still delivered, and videos end here."""
        self._stop.request()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Record:
        _, record = await self._receive()
        return record

    async def with_sources(self) -> AsyncIterator[Delivery]:
        """Each record with its source, as names need not be unique."""
        with suppress(StopAsyncIteration):
            while True:
                yield await self._receive()

    async def _receive(self) -> Delivery:
        with suppress(anyio.EndOfStream, anyio.ClosedResourceError):
            return await self._receiver.receive()
        raise self._failure or StopAsyncIteration

    @asynccontextmanager
    async def _running(self, inputs: Inputs) -> AsyncIterator[Self]:
        with self._sender, self._receiver:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._produce, inputs)
                yield self

    async def _produce(self, inputs: Inputs) -> None:
        try:
            async with anyio.create_task_group() as tasks:
                try:
                    with self._stop.cancelling():
                        await self._admit_all(inputs, tasks)
                except Exception as error:  # the caller's iterable failed; deliver the rest first
                    self._failure = error
                    if self._live_named:  # or the rest would never end
                        self.finish()
        except ExceptionGroup as group:
            self._failure = first_cause(group)
        self._sender.close()

    async def _admit_all(self, inputs: Inputs, tasks: TaskGroup) -> None:
        ahead = PICTURES_AHEAD if self._options.pictures else RECORDS_AHEAD
        in_order = partial(InOrder[Delivery], tasks, self._deliver, buffer=ahead)
        files = in_order(self._reader.in_flight)
        async with aclosing(each_input(inputs)) as items:
            async for item in items:
                found = _surveyed(item, self._options, self._surveys)
                async with self._reader.threads.iterate(found) as sources:
                    async for source, contents in sources:
                        # A live source waits for no other, and none waits for it.
                        await self._admit(source, contents, in_order(1) if source.live else files)
        if lost := self._resume.checkpoint:
            raise SetupError(f"the checkpoint is of '{lost.source}', not of these inputs")

    async def _admit(
        self, source: Source, contents: Contents | InputError, order: InOrder[Delivery]
    ) -> None:
        namesakes = self._videos_named[source.name]
        if source.live:
            self._live_named[source.name] += 1
            if (count := self._live_named[source.name]) > 1:
                source = replace(source, name=f"{source.name} ({count})")
        elif isinstance(contents, Contents) and contents.kind == "video":
            self._videos_named[source.name] += 1
        cursor = START
        if _is_for(self._resume, source, contents, namesakes):
            cursor, self._resume = self._resume, START
        elif not source.live:  # it was read before the checkpoint
            return
        if cursor == START and _is_stray(source, contents):
            self.skipped += 1
            return
        report = partial(self._report, source)
        admitted = Admitted(source, contents, cursor, self._stop, self._turns, report)
        run = partial(self._run, source, namesakes)
        try:
            async with aclosing(self._reader.parts(admitted)) as parts:
                async for part in parts:
                    await order.start(partial(run, part))
        except InputError as error:
            await order.start(partial(run, partial(_fail, error)))

    async def _run(
        self, source: Source, namesakes: int, part: Part, deliver: Emit[Delivery]
    ) -> None:
        """Whatever goes wrong with one input becomes its `error` record."""

        async def emit(record: Record) -> None:
            if isinstance(record, Checkpoint):
                record = replace(record, namesakes=namesakes)
            if self._updates or not isinstance(record, UPDATES):
                await deliver((source, record))

        try:
            await part(emit)
        except Exception as failure:
            fault = as_fault(failure, source.name)
            await emit(Error(source.name, fault.code, str(fault)))

    async def _deliver(self, delivery: Delivery) -> None:
        """Each source is told once about its language: before the page, so both are stored."""
        source, record = delivery
        is_warning = isinstance(record, Error) and record.code == LANGUAGE
        if (is_warning or (isinstance(record, Frame) and record.unread)) and (
            source not in self._warned
        ):
            self._warned.add(source)
            warning = language_error(record.source, source.options.language)
            await self._sender.send((source, record if is_warning else warning))
        if not is_warning:
            await self._sender.send(delivery)

    def _report(self, source: Source, progress: Progress | None) -> None:
        if progress:
            self._progress[source] = progress
        else:
            self._progress.pop(source, None)


@asynccontextmanager
async def open_stream(
    reader: Reader,
    inputs: Inputs,
    options: ReadOptions = DEFAULTS,
    *,
    updates: bool = True,
    resume: Cursor = START,
    surveys: bool = True,
) -> AsyncIterator[RecordStream]:
    """`options` are for those inputs that are not yet a `Source` with its own.

    Without `surveys`, a file is opened here only to tell whether it is a stray.
    """
    stream = RecordStream(reader, options, updates, resume, surveys)
    async with in_own_task(stream._running(inputs)):
        yield stream


def _surveyed(
    item: Input, options: ReadOptions, surveys: bool
) -> Generator[tuple[Source, Contents | InputError]]:
    for source in expand(item, options):
        try:
            yield source, survey(source) if surveys or source.may_be_stray else Contents("image")
        except InputError as error:
            yield source, error


def _is_for(cursor: Cursor, source: Source, contents: Contents | InputError, number: int) -> bool:
    """A file that no longer opens may still be the checkpoint's video. Bytes never opened."""
    if not (checkpoint := cursor.checkpoint):
        return True
    if isinstance(contents, InputError):
        may_be_video = not isinstance(source.content, bytes)
    else:
        may_be_video = contents.kind == "video"
    return may_be_video and (checkpoint.source, checkpoint.namesakes) == (source.name, number)


def _is_stray(source: Source, contents: Contents | InputError) -> bool:
    unknown = isinstance(contents, InputError) and contents.code in ("unsupported", "unreadable")
    return source.may_be_stray and unknown


async def _fail(error: InputError, _: Emit[Record]) -> None:
    raise error
