"""Reads one video: decodes ahead, and gives its records until it ends or is stopped."""

import math
from collections.abc import AsyncIterable, Awaitable, Callable
from typing import TypeAlias

import anyio
from anyio.abc import TaskGroup

from streamocr.pipeline.records import Checkpoint
from streamocr.pipeline.sources.decoding import Video
from streamocr.pipeline.sources.faults import as_fault
from streamocr.pipeline.sources.frames import TimedFrame
from streamocr.pipeline.sources.progress import Progress
from streamocr.pipeline.sources.video import VideoFile
from streamocr.pipeline.video.context import VideoContext
from streamocr.pipeline.video.samples import Sampler
from streamocr.pipeline.video.scene import Scene
from streamocr.pipeline.video.spans import SpanBook
from streamocr.pipeline.video.ticks import Tick, decode_ahead, ticks
from streamocr.stages.errors import InputError

TICKS_AHEAD = 2

Advancing: TypeAlias = Callable[[Tick], Awaitable[None]]


async def read_file(context: VideoContext) -> None:
    admitted = context.admitted
    seconds, resume = admitted.contents.seconds, admitted.cursor.checkpoint
    settings = context.reader.options
    start, end = resume.time if resume else settings.start or 0.0, settings.end or math.inf
    total = seconds and min(seconds, end)

    def report(until: float) -> None:
        admitted.report(Progress(min(until, total or math.inf), total, "seconds"))

    async def advancing(tick: Tick) -> None:
        report(tick.frames[-1].until)

    report(start)
    video = VideoFile(admitted.source, start, end)
    await Session(context, advancing, resume).play(video, TICKS_AHEAD)


class Session:
    """One unbroken run of frames. `advancing` hears of each stretch of it before its records."""

    def __init__(
        self,
        context: VideoContext,
        advancing: Advancing,
        resume: Checkpoint | None,
        first_id: int = 0,
    ) -> None:
        self._context, self._advancing = context, advancing
        self._resumed_at = resume.time if resume else None
        self.book = SpanBook(context.name, context.reader.options, resume, first_id)

    async def play(self, video: Video, ahead: int) -> None:
        """A failure is raised after the records before it."""
        sender, receiver = anyio.create_memory_object_stream[Tick | InputError](ahead)
        with sender, receiver:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(decode_ahead, ticks(video, self._context.frame_rate), sender)
                try:
                    with self._context.admitted.stop.calling(video.stop):
                        await self._read_all(receiver, tasks)
                finally:
                    video.stop()
                tasks.cancel_scope.cancel()

    async def _read_all(self, decoded: AsyncIterable[Tick | InputError], tasks: TaskGroup) -> None:
        client, screen, failure = None, None, None
        try:
            async for tick in decoded:
                if isinstance(tick, InputError):
                    raise tick
                await self._advancing(tick)
                if client and tick.frames[0].rect != screen:  # nothing is where it was
                    await client.finish()
                    client = self._resumed_at = None
                screen = tick.frames[0].rect
                client = client or self._client(tick.frames[0], tasks)
                await client.advance(tick)
                if self._context.admitted.stop.requested:
                    break
        except Exception as error:
            failure = as_fault(error, self._context.name)
        if client:
            await client.finish()
        if failure:
            raise failure

    def _client(self, first: TimedFrame, tasks: TaskGroup) -> Scene | Sampler:
        if self._context.reader.engine.reads_text:
            return Scene(self._context, self.book, first, self._resumed_at)
        return Sampler(self._context, tasks, self._resumed_at)
