"""Decoding ahead, in ticks: runs of frames, of which only the last is read."""

import math
from collections.abc import Generator
from contextlib import closing
from typing import NamedTuple

from anyio.streams.memory import MemoryObjectSendStream

from streamocr.pipeline.engine.threads import Threads
from streamocr.pipeline.sources.decoding import Video
from streamocr.pipeline.sources.frames import TimedFrame
from streamocr.pipeline.video.thresholds import LONGEST_TICK, TICK
from streamocr.stages.errors import InputError, as_input_error

ROUNDING = 1e-4  # of timestamps


class Tick(NamedTuple):
    frames: list[TimedFrame]
    samples: range = range(0)
    """The numbers of the `frame` records whose times fall on the last frame."""
    lag: float | None = None
    """For a live source, how far reading is behind."""


def ticks(video: Video, frame_rate: float | None) -> Generator[Tick]:
    """They fall on fixed times, so a resumed video has the same ones.

    The first frame is one, as is the first of another size.
    """
    run, screen = list[TimedFrame](), None
    try:
        with as_input_error(), closing(video.frames()) as frames:
            for frame in frames:
                if (is_first := frame.rect != screen) and run:
                    yield Tick(run)
                    run = []
                run.append(frame)
                screen, samples = frame.rect, _due(frame, frame_rate)
                if is_first or samples or _due(frame, 1 / TICK) or len(run) == LONGEST_TICK:
                    yield Tick(run, samples, video.lag)
                    run = []
    except InputError:
        if run:
            yield Tick(run)
        raise
    if run:
        yield Tick(run)


async def decode_ahead(
    pending: Generator[Tick], sender: MemoryObjectSendStream[Tick | InputError]
) -> None:
    """Sends each tick, and last of all any damage."""
    async with Threads(1, "decode") as thread, thread.iterate(pending) as decoded:
        with sender:
            try:
                async for tick in decoded:
                    await sender.send(tick)
            except InputError as error:
                await sender.send(error)


def _due(frame: TimedFrame, rate: float | None) -> range:
    if not rate:
        return range(0)
    return range(*(math.ceil((time - ROUNDING) * rate) for time in (frame.time, frame.until)))
