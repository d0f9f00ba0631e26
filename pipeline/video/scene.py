"""From each burst of frames to its records, asking the scopes only for what the watcher wants."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from streamocr.pipeline.read.picture import ordered_lines
from streamocr.pipeline.records import Frame, Record
from streamocr.pipeline.regions import areas_of
from streamocr.pipeline.sources.frames import TimedFrame
from streamocr.pipeline.video import subtitles, wording
from streamocr.pipeline.video.bursts import Burst
from streamocr.pipeline.video.context import VideoContext
from streamocr.pipeline.video.looks import new_quads
from streamocr.pipeline.video.spans import SpanBook
from streamocr.pipeline.video.tracks import LONGEST_WAIT
from streamocr.pipeline.video.watcher import Plan, Watcher
from streamocr.stages.ocr.geometry import Quad, Rect
from streamocr.stages.ocr.orientation import ReadLine
from streamocr.stages.shapes.tensors import Array


class Scene:
    def __init__(
        self, context: VideoContext, book: SpanBook, first: TimedFrame, resumed_at: float | None
    ) -> None:
        self._context = context
        self._reader = reader = context.reader
        self._settings = reader.options.video
        self._whole = Rect.of(first.luma)
        self._by_position = self._settings.subtitles_only and not reader.options.roi
        regions = subtitles.BANDS if self._by_position else reader.options.roi or ()
        self._bounds = areas_of(regions, self._whole)
        self._watcher = Watcher(self._whole, self._bounds)
        self._book = book
        self._resumed_at = resumed_at
        self._sweep_at = -math.inf

    async def advance(self, burst: Burst) -> None:
        threads, now = self._reader.engine.threads, burst.shots[-1]
        plan, swept = await threads.run(self._watch, burst)
        lines = await self._read(now, plan) if any(plan) else []
        if lines or swept or burst.samples or not self._watcher.settled:
            await self._give(await threads.run(self._conclude, burst, lines, swept))
        else:  # too little work for a thread
            await self._give(self._conclude(burst, lines, swept))

    async def finish(self) -> None:
        await self._give(self._book.update(self._watcher.finish(), -math.inf) + self._book.close())

    async def _give(self, records: Iterable[Record]) -> None:
        for record in records:
            await self._context.emit(record)

    def _watch(self, burst: Burst) -> tuple[Plan, bool]:
        now = burst.shots[-1]
        self._watcher.watch(burst.shots)
        # A sweep forces every open question, so it lets changing lines settle first.
        swept = now.time >= self._sweep_at + (0 if self._watcher.settled else LONGEST_WAIT)
        sweep = swept or bool(burst.samples)
        return self._watcher.probe(burst.evidence, held=burst.held, sweep=sweep), swept

    async def _read(self, now: TimedFrame, plan: Plan) -> list[ReadLine]:
        picture = await self._reader.engine.threads.run(now.rgb)
        detected = await self._detect(picture, plan.to_detect)
        quads = detected + _apart_from(detected, plan.to_read)
        found = await self._reader.recognize(picture, quads)
        least, expects = self._settings.min_score, self._watcher.expects
        return [f for f in found if wording.is_text(f.reading, least, expected=expects(f))]

    async def _detect(self, picture: Array, areas: Sequence[Rect]) -> list[Quad]:
        watcher = self._watcher
        look = partial(new_quads, self._reader, picture, self._bounds, watcher.is_known)
        quads = await look(areas)
        quads += _apart_from(quads, await look(watcher.second_look(quads)))
        if self._by_position:
            quads = [quad for quad in quads if subtitles.stands_like_one(quad, self._whole)]
        return await self._reader.engine.threads.run(watcher.worth_reading, quads) if quads else []

    def _conclude(self, burst: Burst, lines: Sequence[ReadLine], swept: bool) -> list[Record]:
        now = burst.shots[-1]
        records: list[Record] = [*self._book.update(self._watcher.admit(lines), now.time)]
        repeated = now.time == self._resumed_at  # its records came before the checkpoint
        if burst.samples and not repeated:
            records += self._frames(burst)
        if swept:
            self._sweep_at = now.time + self._settings.sweep
            self._watcher.forget_history()
            records += [] if repeated else self._book.checkpoint(now.time)
        return records

    def _frames(self, burst: Burst) -> list[Frame]:
        found = (ReadLine(track.quad, track.reading) for track in self._watcher.tracks)
        lines = ordered_lines(found, bool(self._reader.options.words))
        picture = burst.shots[-1].rgb() if self._context.reader.options.pictures else None
        return [replace(frame, picture=picture) for frame in self._context.frames(burst, lines)]


def _apart_from(taken: Sequence[Quad], quads: Sequence[Quad]) -> list[Quad]:
    rects = list(map(Rect.around, taken))
    return [q for q in quads if all(Rect.around(q).share_in(rect) < 0.3 for rect in rects)]
