"""One source's client of the two scopes: it finds the lines of a picture, and reads them."""

from collections.abc import Iterable, Sequence

import anyio
import cv2
import numpy as np

from streamocr.pipeline.config.options import ReadOptions
from streamocr.pipeline.engine.concurrency import gather
from streamocr.pipeline.engine.engine import Engine
from streamocr.pipeline.records import Box, box_of
from streamocr.stages.errors import InputError
from streamocr.stages.ocr import orientation, scaling
from streamocr.stages.ocr.detection import View
from streamocr.stages.ocr.geometry import Quad, Rect, aspect
from streamocr.stages.ocr.orientation import ReadLine
from streamocr.stages.ocr.recognition import Crop, Reading, Recognition
from streamocr.stages.ocr.scripts import SURE, Sign
from streamocr.stages.ocr.unreadable import foreign_areas, is_unreadable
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

    async def prepare_for_video(self) -> None:
        """Loads what it needs, as a camera would drop its frames meanwhile."""
        if self.engine.reads_text:
            await self.engine.recognizer(self.options.language)
            await self.engine.detector(tiny=True)

    async def detect(
        self, picture: Array, area: Rect, scale: float, *, tiny: bool = False, closer: bool = True
    ) -> list[Quad]:
        """Looks at `area` at `scale`, and again `closer` if its text proves small."""
        view = View(area.cut(picture), scale, self.options.detector.gears.squeeze)
        scope = await self.engine.detector(tiny=tiny)
        async with self._detections:
            (quads,) = await scope.submit([view])
        if closer and (larger := scaling.closer_scale(view, quads)):
            return await self.detect(picture, area, larger)
        return [quad + np.array(area[:2], np.float32) for quad in quads]

    async def recognize(self, picture: Array, quads: Sequence[Quad]) -> list[ReadLine]:
        """Reads each quad, and reads the doubtful ones again the other ways up."""
        if len(quads) > MOST_LINES:
            message = f"{len(quads):,} lines in one picture is over the limit of {MOST_LINES:,}"
            raise InputError(message, "too_large")
        rotations = self.options.recognizer.rotations
        quads = list(map(orientation.likeliest, quads)) if rotations else quads
        found = await self.read(picture, quads)
        for doubted in (orientation.doubted_alone, orientation.doubted_by_page) * rotations:
            retries = doubted(found)
            again = await self.read(picture, [retry.quad for retry in retries])
            again = [
                _unless_junk(it, found[to.line]) for to, it in zip(retries, again, strict=True)
            ]
            found = orientation.settled(found, retries, again)
        return found

    async def legible(self, picture: Array, found: Sequence[ReadLine]) -> list[ReadLine]:
        """Those of a still's lines that may be given. One in another script has no text."""
        return await self.engine.threads.run(_legible, found, self.options.recognizer.min_score)

    async def alphabet(self) -> Sequence[str]:
        task = (await self.engine.recognizer(self.options.language)).task
        assert isinstance(task, Recognition)
        return task.alphabet

    async def read(
        self, picture: Array, quads: Sequence[Quad], *, soft: bool = False
    ) -> list[ReadLine]:
        """Reads each quad once, as it stands."""
        squeeze = self.options.recognizer.gears.squeeze
        scope = await self.engine.recognizer(self.options.language)

        async def submit(indices: Sequence[int]) -> list[Reading]:
            crops = [Crop(picture, quads[index], squeeze, soft) for index in indices]
            async with self._recognitions:
                return await scope.submit(crops)

        # Crops of like shape share a gear.
        order = sorted(range(len(quads)), key=lambda i: aspect(quads[i]))
        groups = [order[at : at + CROPS_AT_ONCE] for at in range(0, len(order), CROPS_AT_ONCE)]
        readings = (reading for group in await gather(submit, groups) for reading in group)
        by_index = dict(zip(order, readings, strict=True))
        return [ReadLine(quad, by_index[index]) for index, quad in enumerate(quads)]


def _unless_junk(turned: ReadLine, first: ReadLine) -> ReadLine:
    """Another script fits so badly that junk, read upside down, would win."""
    return first if first.reading.sign is Sign.FOREIGN and turned.reading.score < SURE else turned


def _legible(found: Sequence[ReadLine], least: float) -> list[ReadLine]:
    areas, kept = foreign_areas([(quad, reading.sign) for quad, reading in found]), []
    for quad, reading in found:
        unreadable = is_unreadable(quad, reading.sign, areas)
        if reading.text and reading.score >= least and not unreadable:
            kept.append(ReadLine(quad, reading))
        if unreadable or reading.sign is Sign.INSET:
            kept.append(ReadLine(quad, Reading("", ())))
    return kept


def unread_in(legible: Iterable[ReadLine]) -> tuple[Box, ...] | None:
    """A frame's `unread`."""
    return tuple(box_of(line.quad) for line in legible if not line.reading.text) or None


def probe_picture() -> Array:
    picture = np.full((160, 480, 3), 255, np.uint8)
    cv2.putText(picture, PROBE_TEXT, (40, 100), cv2.FONT_HERSHEY_SIMPLEX, 1.5, (0, 0, 0), 3)
    return picture
