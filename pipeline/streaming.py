"""A stream: inputs read a few at a time and delivered in order, with live sources alongside."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import anyio
from anyio.abc import TaskGroup

from pipeline.concurrency import wait_out
from pipeline.delivery import Deliveries, Delivery
from pipeline.inference import inferred
from pipeline.reader import Reader
from pipeline.records import UPDATES, Checkpoint, Error, Frame, Record
from pipeline.runner import Emit, InOrder
from pipeline.sources.faults import as_fault
from pipeline.sources.inputs import Inputs, Source, each_input, expand
from pipeline.sources.media import Contents, Pages, load_page, survey
from pipeline.sources.progress import Progress
from pipeline.sources.urls import Url
from stages.errors import InputError, SetupError
from stages.shapes.tensors import Array

RECORDS_AHEAD = 256  # what a video may produce before its reader catches up
PICTURES_AHEAD = 2
VIDEOS_AT_ONCE = 2  # one decodes while the other waits for the device
DOWNLOADS_AT_ONCE = 4

Producer: TypeAlias = Callable[[Emit[Record]], Awaitable[None]]
Start: TypeAlias = Callable[[Producer], Awaitable[None]]


@dataclass(frozen=True)
class StreamOptions:
    name: str | None
    updates: bool
    pictures: bool
    resume: Checkpoint | None


class RecordStream(Deliveries):
    """The records of `Pipeline.stream`."""

    def __init__(self, reader: Reader, inputs: Inputs, options: StreamOptions) -> None:
        super().__init__()
        self._reader, self._threads = reader, reader.engine.threads
        self._inputs = inputs
        self._options = options
        self._resume = options.resume
        self._ahead = PICTURES_AHEAD if options.pictures else RECORDS_AHEAD
        at_once = reader.settings.in_flight or 2 * reader.engine.device.lanes
        self._order = InOrder[Delivery](at_once, self._ahead)
        self._videos = anyio.Semaphore(VIDEOS_AT_ONCE)
        self._downloads = anyio.Semaphore(DOWNLOADS_AT_ONCE)
        self._videos_named, self._live_named = Counter[str](), Counter[str]()
        self._admission = anyio.CancelScope()
        self._stopping = anyio.Event()
        self._progress: dict[Source, Progress] = {}

    @property
    def progress(self) -> Mapping[str, Progress]:
        return {source.name: progress for source, progress in self._progress.items()}

    def finish(self) -> None:
        """Take no more input. Pictures in flight are still delivered, and videos end here."""
        self._admission.cancel()
        self._stopping.set()

    async def _produce(self, deliverers: TaskGroup) -> None:
        self._deliver(self._order, deliverers)
        try:
            async with anyio.create_task_group() as tasks:
                try:
                    with self._admission:
                        await self._admit_all(tasks)
                except Exception as error:  # the caller's iterable failed; deliver the rest first
                    self._failure = error
                    if self._live_named:  # or the rest would never end
                        self.finish()
        finally:
            self._order.end()

    async def _admit_all(self, tasks: TaskGroup) -> None:
        async with aclosing(each_input(self._inputs)) as items:
            async for item in items:
                sources = expand(item, self._options.name)
                while source := await self._threads.run(next, sources, None):
                    if not self._resume or self._resume.source == source.name or source.live:
                        await self._admit(tasks, source)
        if self._resume:
            raise SetupError(f"the checkpoint is of '{self._resume.source}', not of these inputs")

    async def _admit(self, tasks: TaskGroup, source: Source) -> None:
        async def start(producer: Producer) -> None:
            await self._order.start(tasks, partial(_guarded, source, producer))

        try:
            contents = await self._threads.run(survey, source)
            indices = contents.chosen(self._reader.settings.pages)
        except InputError as error:
            if source.may_be_stray and error.code in ("unsupported", "unreadable"):
                self.skipped += 1
            elif source.live or not self._resume:
                await start(partial(_fail, error))
            return
        if source.live:
            await self._admit_live(tasks, source)
        elif contents.kind == "video":
            await self._admit_video(start, source, contents)
        elif not self._resume:
            await self._admit_pages(start, source, contents, indices)

    async def _admit_pages(
        self, start: Start, source: Source, contents: Contents, indices: Sequence[int]
    ) -> None:
        """Lone pictures load side by side. A file's pages load here, in order, from one opening."""
        self._progress[source] = Progress(0, len(indices), "pages")
        if len(indices) == 1:
            load = partial(self._threads.run, load_page, source, contents, indices[0])
            await start(partial(self._read_page, source, indices[0], load))
            return
        pages = Pages(source, contents)
        try:
            for index in indices:
                loading = self._threads.submit(pages.load, index)
                await wait_out(asyncio.ensure_future(loading.wait()))
                await start(partial(self._read_page, source, index, loading.outcome))
        finally:
            with anyio.CancelScope(shield=True):
                await self._threads.run(pages.close)

    async def _read_page(
        self, source: Source, index: int, load: Callable[[], Awaitable[Array]], emit: Emit[Record]
    ) -> None:
        try:
            picture = await load()
            frame = await frame_of(self._reader, source.name, index, picture)
        finally:
            self._count_page(source)
        await emit(replace(frame, picture=picture) if self._options.pictures else frame)

    def _count_page(self, source: Source) -> None:
        progress = self._progress.pop(source, None)
        if progress and progress.done + 1 != progress.total:
            self._progress[source] = replace(progress, done=progress.done + 1)

    async def _admit_video(self, start: Start, source: Source, contents: Contents) -> None:
        namesakes = self._videos_named[source.name]
        self._videos_named[source.name] += 1
        if self._resume and self._resume.namesakes != namesakes:
            return
        resume, self._resume = self._resume, None

        async def read(emit: Emit[Record]) -> None:
            try:
                await self._read_video(source, contents.seconds, namesakes, resume, emit)
            finally:
                self._videos.release()

        await self._videos.acquire()
        await start(read)

    async def _admit_live(self, tasks: TaskGroup, source: Source) -> None:
        """It has a way to the reader of its own, so it waits for nothing and nothing for it."""
        self._live_named[source.name] += 1
        if (count := self._live_named[source.name]) > 1:
            source = replace(source, name=f"{source.name} ({count})")
        resume = None
        if self._resume and self._resume.source == source.name:
            resume, self._resume = self._resume, None
        order = InOrder[Delivery](1, self._ahead)
        read = partial(self._read_video, source, None, 0, resume)
        self._deliver(order, tasks)
        await order.start(tasks, partial(_guarded, source, read))
        order.end()

    async def _read_video(
        self,
        source: Source,
        seconds: float | None,
        namesakes: int,
        resume: Checkpoint | None,
        emit: Emit[Record],
    ) -> None:
        from pipeline.video import job, live, session  # `survey` has loaded the decoder by now

        async def emit_wanted(record: Record) -> None:
            if isinstance(record, Checkpoint):
                record = replace(record, namesakes=namesakes)
            if self._options.updates or not isinstance(record, UPDATES):
                await emit(record)

        report, pictures = partial(self._progress.__setitem__, source), self._options.pictures
        work = job.Job(
            self._reader,
            source.name,
            emit_wanted,
            report,
            self._stopping,
            self._downloads,
            pictures,
        )
        try:
            if isinstance(source.content, Url):
                await live.read_url(work, source.content, resume)
            else:
                await session.read_file(work, source, seconds, resume)
        finally:
            self._progress.pop(source, None)


async def frame_of(reader: Reader, name: str, index: int, picture: Array) -> Frame:
    height, width = picture.shape[:2]
    if reader.settings.reads_text:
        return Frame(name, index, None, width, height, await reader.lines(picture))
    lines, result = await inferred(reader.engine, picture)
    return Frame(name, index, None, width, height, lines, result=result)


async def _fail(error: InputError, _: Emit[Record]) -> None:
    raise error


async def _guarded(source: Source, producer: Producer, deliver: Emit[Delivery]) -> None:
    """Whatever goes wrong with one input becomes its `error` record."""
    try:
        await producer(lambda record: deliver((source, record)))
    except Exception as failure:
        fault = as_fault(failure, source.name)
        await deliver((source, Error(source.name, fault.code, str(fault))))
