"""One source's client of the two scopes: from a picture to its lines."""

from collections.abc import Iterable, Sequence
from functools import partial

import anyio
import cv2
import numpy as np

from streamocr.pipeline.config.options import ReadOptions
from streamocr.pipeline.engine.concurrency import gather
from streamocr.pipeline.engine.engine import Engine
from streamocr.pipeline.read.inference import inferred
from streamocr.pipeline.records import Box, Frame, Line, Word, box_of
from streamocr.pipeline.regions import areas_of, outside
from streamocr.stages.errors import InputError
from streamocr.stages.ocr import glances, orientation, scaling
from streamocr.stages.ocr.detection import View
from streamocr.stages.ocr.geometry import Quad, Rect, aspect
from streamocr.stages.ocr.order import reading_order
from streamocr.stages.ocr.orientation import ReadLine
from streamocr.stages.ocr.paper import inked_areas
from streamocr.stages.ocr.recognition import Crop, Reading
from streamocr.stages.ocr.words import words_of
from streamocr.stages.shapes.tensors import Array

# Small submissions let a dense page take turns with other sources.
CROPS_AT_ONCE = 8
MOST_LINES = 20_000  # a broadsheet page has about 1,500
PROBE_TEXT = "2468 1357"  # every recogniser knows the digits


class PictureReader:
    def __init__(self, engine: Engine, options: ReadOptions) -> None:
        self.engine = engine
        self.options = options
        # Enough to keep every lane fed, and so few that no source crowds out another.
        self._detections = anyio.Semaphore(engine.lanes + 1, fast_acquire=True)
        self._recognitions = anyio.Semaphore(2 * engine.lanes, fast_acquire=True)

    async def frame(self, name: str, index: int, picture: Array) -> Frame:
        if self.engine.reads_text:
            lines, result = await self._lines(picture), None
        else:
            lines, result = await inferred(self.engine, picture)
        (height, width), kept = picture.shape[:2], picture if self.options.pictures else None
        return Frame(name, index, None, width, height, lines, result=result, picture=kept)

    async def _lines(self, picture: Array) -> tuple[Line, ...]:
        areas = areas_of(self.options.roi or (), Rect.of(picture))
        quads = [quad for it in await gather(partial(self._find, picture), areas) for quad in it]
        quads = outside(self.options.ignore or (), Rect.of(picture), quads)
        glance = self.options.recognizer.gears.glance and glances.worth_a_glance(quads)
        found = await self.recognize(picture, quads, glance=glance)
        kept = (line for line in found if line.reading.score >= self.options.recognizer.min_score)
        return await self.engine.threads.run(ordered_lines, kept, bool(self.options.words))

    async def detect(
        self, picture: Array, area: Rect, scale: float, *, tiny: bool = False, closer: bool = True
    ) -> list[Quad]:
        """Looks at `area` at `scale`, and again `closer` if its text proves small."""
        view = View(area.cut(picture), scale, self.options.detector.gears.squeeze)
        scope = self.engine.tiny_detector if tiny else self.engine.detector
        async with self._detections:
            (quads,) = await scope.submit([view])
        if closer and (larger := scaling.closer_scale(view, quads)):
            return await self.detect(picture, area, larger)
        return [quad + np.array(area[:2], np.float32) for quad in quads]

    async def recognize(
        self, picture: Array, quads: Sequence[Quad], *, glance: bool = False
    ) -> list[ReadLine]:
        """Reads each quad, and reads the doubtful ones again: with care, and the other ways up."""
        if len(quads) > MOST_LINES:
            message = f"{len(quads):,} lines in one picture is over the limit of {MOST_LINES:,}"
            raise InputError(message, "too_large")
        rotations = self.options.recognizer.rotations
        quads = list(map(orientation.likeliest, quads)) if rotations else quads
        found = await self.read(picture, quads, glance=glance)
        unsure = [at for at, line in enumerate(found) if glances.needs_care(line)]
        careful = await self.read(picture, [quads[at] for at in unsure])
        for at, line in zip(unsure, careful, strict=True):
            found[at] = line
        for doubted in (orientation.doubted_alone, orientation.doubted_by_page) * rotations:
            retries = doubted(found)
            again = await self.read(picture, [retry.quad for retry in retries])
            found = orientation.settled(found, retries, again)
        return found

    async def _find(self, picture: Array, area: Rect) -> list[Quad]:
        scale = scaling.first_scale(area, self.options.detector.megapixels)
        inked = await self.engine.threads.run(inked_areas, picture, area, scale)
        found = await gather(lambda part: self.detect(picture, part, scale), inked)
        return scaling.or_whole_strip([quad for it in found for quad in it], area) if inked else []

    async def read(
        self, picture: Array, quads: Sequence[Quad], *, glance: bool = False, soft: bool = False
    ) -> list[ReadLine]:
        """Reads each quad once, as it stands."""
        squeeze = self.options.recognizer.gears.squeeze

        async def submit(indices: Sequence[int]) -> list[Reading]:
            crops = [Crop(picture, quads[index], glance, squeeze, soft) for index in indices]
            async with self._recognitions:
                return await self.engine.recognizer.submit(crops)

        # Crops of like shape share a gear.
        order = sorted(range(len(quads)), key=lambda i: aspect(quads[i]))
        groups = [order[at : at + CROPS_AT_ONCE] for at in range(0, len(order), CROPS_AT_ONCE)]
        readings = (reading for group in await gather(submit, groups) for reading in group)
        by_index = dict(zip(order, readings, strict=True))
        return [ReadLine(quad, by_index[index]) for index, quad in enumerate(quads)]


def probe_picture() -> Array:
    picture = np.full((160, 480, 3), 255, np.uint8)
    cv2.putText(picture, PROBE_TEXT, (40, 100), cv2.FONT_HERSHEY_SIMPLEX, 1.5, (0, 0, 0), 3)
    return picture


def ordered_lines(found: Iterable[ReadLine], words: bool = False) -> tuple[Line, ...]:
    lines = [line for line in found if line.reading.text]
    order = reading_order([line.quad for line in lines], [line.reading.text for line in lines])
    return tuple(_line(lines[index], words) for index in order)


def _line(line: ReadLine, words: bool) -> Line:
    parts = tuple(Word(*_fields(word)) for word in words_of(line)) if words else None
    return Line(*_fields(line), parts)


def _fields(found: ReadLine) -> tuple[str, float, Box]:
    return found.reading.text, round(found.reading.score, 4), box_of(found.quad)
