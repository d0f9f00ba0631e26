"""One source's client of the two scopes: from a picture to its lines."""

from collections.abc import Iterable, Sequence
from functools import partial

import anyio
import numpy as np

from pipeline.concurrency import gather
from pipeline.engine import Engine
from pipeline.records import Line, box_of
from pipeline.regions import areas_of
from pipeline.settings import Settings
from stages.ocr import orientation, scaling
from stages.ocr.detection import View
from stages.ocr.geometry import Quad, Rect, length, thickness
from stages.ocr.order import reading_order
from stages.ocr.orientation import Found
from stages.ocr.recognition import Crop, Reading
from stages.shapes.tensors import Array

# Small jobs let a dense page take turns with other sources.
CROPS_PER_JOB = 8


class Reader:
    def __init__(self, engine: Engine, settings: Settings) -> None:
        self.engine = engine
        self.settings = settings
        # Enough jobs to keep every lane fed, and so few that no source crowds out another.
        self._detections = anyio.Semaphore(engine.device.lanes + 1, fast_acquire=True)
        self._recognitions = anyio.Semaphore(2 * engine.device.lanes, fast_acquire=True)

    async def lines(self, picture: Array) -> tuple[Line, ...]:
        areas = areas_of(self.settings.roi or (), Rect.of(picture))
        found = await gather(partial(self._read_area, picture), areas)
        least = self.settings.recognizer.min_score
        kept = (line for lines in found for line in lines if line.reading.score >= least)
        return await self.engine.threads.run(ordered_lines, kept)

    async def detect(self, picture: Array, area: Rect, scale: float) -> list[Quad]:
        """Looks at `area` at `scale`, and again more closely if its text proves small."""
        view = View(area.cut(picture), scale)
        async with self._detections:
            (quads,) = await self.engine.detector.submit([view])
        if closer := scaling.closer_scale(view, quads):
            return await self.detect(picture, area, closer)
        return [quad + np.array(area[:2], np.float32) for quad in quads]

    async def recognize(self, picture: Array, quads: Sequence[Quad]) -> list[Found]:
        """Reads each quad, and reads the doubtful ones again the other ways up."""
        if not self.settings.recognizer.rotations:
            return await self._read(picture, quads)
        found = await self._read(picture, [orientation.likeliest(quad) for quad in quads])
        for doubted in (orientation.doubted_alone, orientation.doubted_by_page):
            retries = doubted(found)
            again = await self._read(picture, [retry.quad for retry in retries])
            found = orientation.settled(found, retries, again)
        return found

    async def _read_area(self, picture: Array, area: Rect) -> list[Found]:
        scale = scaling.first_scale(area, self.settings.detector.megapixels)
        quads = await self.detect(picture, area, scale)
        return await self.recognize(picture, scaling.or_whole_strip(quads, area))

    async def _read(self, picture: Array, quads: Sequence[Quad]) -> list[Found]:
        async def read_job(indices: Sequence[int]) -> list[Reading]:
            async with self._recognitions:
                return await self.engine.recognizer.submit(
                    [Crop(picture, quads[i]) for i in indices]
                )

        # Crops of like shape share a gear.
        order = sorted(
            range(len(quads)), key=lambda i: length(quads[i]) / max(thickness(quads[i]), 1)
        )
        jobs = [order[at : at + CROPS_PER_JOB] for at in range(0, len(order), CROPS_PER_JOB)]
        readings = (reading for job in await gather(read_job, jobs) for reading in job)
        by_index = dict(zip(order, readings, strict=True))
        return [Found(quad, by_index[index]) for index, quad in enumerate(quads)]


def ordered_lines(found: Iterable[Found]) -> tuple[Line, ...]:
    lines = [line for line in found if line.reading.text]
    ordered = (lines[index] for index in reading_order([line.quad for line in lines]))
    return tuple(
        Line(line.reading.text, round(line.reading.score, 4), box_of(line.quad)) for line in ordered
    )
