"""From each tick to its records: follow the known lines, detect, read, and update the tracks."""

import math
import random
from collections.abc import Iterable, Sequence
from dataclasses import replace

from streamocr.pipeline.read.page import ordered_lines
from streamocr.pipeline.records import Frame, Record
from streamocr.pipeline.sources.frames import TimedFrame
from streamocr.pipeline.video.context import VideoContext
from streamocr.pipeline.video.detection import Detector
from streamocr.pipeline.video.probes import Probe
from streamocr.pipeline.video.reading import read_lines
from streamocr.pipeline.video.spans import SpanBook
from streamocr.pipeline.video.ticks import Tick
from streamocr.pipeline.video.tracker import Tracker
from streamocr.stages.ocr.orientation import ReadLine


class Scene:
    def __init__(
        self, context: VideoContext, book: SpanBook, first: TimedFrame, resumed_at: float | None
    ) -> None:
        self._context, self._reader, self._book = context, context.reader, book
        self._options = context.reader.options
        self._detector = Detector(self._reader, first.rect)
        self._tracker = Tracker(book, first)
        self._resumed_at = resumed_at
        self._swept_at = -math.inf if resumed_at is None else resumed_at

    async def advance(self, tick: Tick) -> None:
        now, run, tracker = tick.frames[-1], self._reader.engine.threads.run, self._tracker
        if now.time == self._resumed_at:  # its records came before the checkpoint
            return
        sweep = now.until > self._swept_at + self._options.video.sweep
        looks = await run(tracker.follow, tick, sweep)
        picture = await run(now.rgb) if looks.quick or looks.careful else None
        quads = [] if picture is None else await self._detector.detect(picture, looks)
        probes, new = await run(tracker.probes, quads, self._detector.wanted)
        lines: list[ReadLine] = []
        if probes or new:
            picture = await run(now.rgb) if picture is None else picture
            lines = await read_lines(self._reader, picture, probes, new)
        await self._give(await run(self._conclude, tick, probes, lines, sweep))

    async def finish(self) -> None:
        await self._give(self._book.close())

    async def _give(self, records: Iterable[Record]) -> None:
        for record in records:
            await self._context.emit(record)

    def _conclude(
        self, tick: Tick, probes: Sequence[Probe], lines: Sequence[ReadLine], sweep: bool
    ) -> list[Record]:
        now = tick.frames[-1]
        self._tracker.update(probes, lines)
        records: list[Record] = [*self._book.advance(now.time, now.rect)]
        if tick.samples:
            records += self._frames(tick)
        if sweep:
            # Cameras that start together must not all sweep together.
            early = 0 if tick.lag is None else random.uniform(0, self._options.video.sweep / 3)
            self._swept_at = now.time - early
            self._tracker.restart(now)
            records.append(self._book.checkpoint(now.time))
        return records

    def _frames(self, tick: Tick) -> list[Frame]:
        shown = (it for it in self._book.tracks if not it.lost and self._book.is_shown(it))
        lines = ordered_lines(
            (ReadLine(it.quad, it.reading) for it in shown), bool(self._options.words)
        )
        picture = tick.frames[-1].rgb() if self._options.pictures else None
        return [replace(frame, picture=picture) for frame in self._context.frames(tick, lines)]
