"""Video for scopes that read no text: a `frame` record for each sample, and no spans."""

import math
from dataclasses import replace
from functools import partial

from anyio.abc import TaskGroup

from streamocr.pipeline.engine.concurrency import Emit, InOrder
from streamocr.pipeline.read.inference import inferred
from streamocr.pipeline.records import Checkpoint, Record
from streamocr.pipeline.video.context import VideoContext
from streamocr.pipeline.video.ticks import Tick
from streamocr.stages.shapes.tensors import Array


class Sampler:
    """Has a few frames in flight, so that the stages overlap, and gives them in order."""

    def __init__(self, context: VideoContext, tasks: TaskGroup, resumed_at: float | None) -> None:
        self._context, self._resumed_at = context, resumed_at
        self._engine = context.reader.engine
        self._order = InOrder[Record](tasks, context.emit, self._engine.in_flight, 0)
        self._checkpoint_at = -math.inf

    async def advance(self, tick: Tick) -> None:
        now = tick.frames[-1]
        if tick.samples and now.time != self._resumed_at:  # that came before the checkpoint
            picture = await self._engine.threads.run(now.rgb)
            if checkpoint := now.time >= self._checkpoint_at:
                self._checkpoint_at = now.time + self._context.reader.options.video.sweep
            await self._order.start(partial(self._sample, tick, picture, checkpoint))

    async def finish(self) -> None:
        await self._order.drain()

    async def _sample(
        self, tick: Tick, picture: Array, checkpoint: bool, emit: Emit[Record]
    ) -> None:
        lines, result = await inferred(self._engine, picture)
        kept = picture if self._context.reader.options.pictures else None
        for frame in self._context.frames(tick, lines):
            await emit(replace(frame, result=result, picture=kept))
        if checkpoint:
            await emit(Checkpoint(self._context.name, tick.frames[-1].time, (), (), 0))
