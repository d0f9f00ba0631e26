"""One source's client of the two scopes: from a picture to its lines."""

from collections.abc import Iterable, Sequence
from functools import partial

import anyio
import numpy as np

from pipeline.concurrency import gather
from pipeline.engine import Engine
from pipeline.records import Box, Line, Word, box_of
from pipeline.regions import areas_of
from pipeline.settings import Settings
from stages.errors import InputError
from stages.ocr import glances, orientation, scaling
from stages.ocr.detection import View
from stages.ocr.geometry import Quad, Rect, aspect
from stages.ocr.order import reading_order
from stages.ocr.orientation import Found
from stages.ocr.paper import inked_areas
from stages.ocr.recognition import RIGHT_TO_LEFT, Crop, Reading
from stages.ocr.words import words_of
from stages.shapes.tensors import Array

# Small jobs let a dense page take turns with other sources.
CROPS_PER_JOB = 8
MOST_LINES = 20_000  # a broadsheet page has about 1,500


class Reader:
    def __init__(self, engine: Engine, settings: Settings) -> None:
        self.engine = engine
        self.settings = settings
        # Enough jobs to keep every lane fed, and so few that no source crowds out another.
        self._detections = anyio.Semaphore(engine.device.lanes + 1, fast_acquire=True)
        self._recognitions = anyio.Semaphore(2 * engine.device.lanes, fast_acquire=True)

    async def lines(self, picture: Array) -> tuple[Line, ...]:
        areas = areas_of(self.settings.roi or (), Rect.of(picture))
        quads = [quad for it in await gather(partial(self._find, picture), areas) for quad in it]
        found = await self.recognize(picture, quads, glance=glances.worth_a_glance(quads))
        kept = (line for line in found if line.reading.score >= self.settings.recognizer.min_score)
        return await self.engine.threads.run(ordered_lines, kept, bool(self.settings.words))

    async def detect(self, picture: Array, area: Rect, scale: float) -> list[Quad]:
        """Looks at `area` at `scale`, and again more closely if its text proves small."""
        view = View(area.cut(picture), scale)
        async with self._detections:
            (quads,) = await self.engine.detector.submit([view])
        if closer := scaling.closer_scale(view, quads):
            return await self.detect(picture, area, closer)
        return [quad + np.array(area[:2], np.float32) for quad in quads]

    async def recognize(
        self, picture: Array, quads: Sequence[Quad], *, glance: bool = False
    ) -> list[Found]:
        """Reads each quad, and reads the doubtful ones again: with care, and the other ways up."""
        if len(quads) > MOST_LINES:
            message = f"{len(quads):,} lines in one picture is over the limit of {MOST_LINES:,}"
            raise InputError(message, "too_large")
        rotations = self.settings.recognizer.rotations
        quads = list(map(orientation.likeliest, quads)) if rotations else quads
        found = await self._read(picture, quads, glance=glance)
        unsure = [at for at, line in enumerate(found) if glances.needs_care(line)]
        careful = await self._read(picture, [quads[at] for at in unsure])
        for at, line in zip(unsure, careful, strict=True):
            found[at] = line
        for doubted in (orientation.doubted_alone, orientation.doubted_by_page) * rotations:
            retries = doubted(found)
            again = await self._read(picture, [retry.quad for retry in retries])
            found = orientation.settled(found, retries, again)
        return found

    async def _find(self, picture: Array, area: Rect) -> list[Quad]:
        scale = scaling.first_scale(area, self.settings.detector.megapixels)
        inked = await self.engine.threads.run(inked_areas, picture, area, scale)
        found = await gather(lambda part: self.detect(picture, part, scale), inked)
        return scaling.or_whole_strip([quad for it in found for quad in it], area) if inked else []

    async def _read(
        self, picture: Array, quads: Sequence[Quad], *, glance: bool = False
    ) -> list[Found]:
        async def read_job(indices: Sequence[int]) -> list[Reading]:
            async with self._recognitions:
                return await self.engine.recognizer.submit(
                    [Crop(picture, quads[i], glance) for i in indices]
                )

        # Crops of like shape share a gear.
        order = sorted(range(len(quads)), key=lambda i: aspect(quads[i]))
        jobs = [order[at : at + CROPS_PER_JOB] for at in range(0, len(order), CROPS_PER_JOB)]
        readings = (reading for job in await gather(read_job, jobs) for reading in job)
        by_index = dict(zip(order, readings, strict=True))
        return [Found(quad, by_index[index]) for index, quad in enumerate(quads)]


def ordered_lines(found: Iterable[Found], words: bool = False) -> tuple[Line, ...]:
    lines = [line for line in found if line.reading.text]
    backwards = sum(bool(RIGHT_TO_LEFT.search(line.reading.text)) for line in lines)
    order = reading_order([line.quad for line in lines], right_to_left=backwards > len(lines) / 2)
    return tuple(_line(lines[index], words) for index in order)


def _line(line: Found, words: bool) -> Line:
    parts = tuple(Word(*_fields(word)) for word in words_of(line)) if words else None
    return Line(*_fields(line), parts)


def _fields(found: Found) -> tuple[str, float, Box]:
    return found.reading.text, round(found.reading.score, 4), box_of(found.quad)
