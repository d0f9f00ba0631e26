"""From an image or a page to its frame."""

from collections.abc import Sequence
from functools import partial

from streamocr.pipeline.engine.concurrency import gather
from streamocr.pipeline.read.inference import inferred
from streamocr.pipeline.read.page import laid_out
from streamocr.pipeline.read.picture import PictureReader
from streamocr.pipeline.records import Frame
from streamocr.pipeline.regions import areas_of, outside
from streamocr.stages.ocr import scaling
from streamocr.stages.ocr.geometry import Quad, Rect
from streamocr.stages.ocr.orientation import ReadLine
from streamocr.stages.ocr.paper import inked_areas
from streamocr.stages.shapes.tensors import Array


async def read_still(reader: PictureReader, name: str, index: int, picture: Array) -> Frame:
    engine, options = reader.engine, reader.options
    (height, width), kept = picture.shape[:2], picture if options.pictures else None
    frame = partial(Frame, name, index, None, width, height, picture=kept)
    if not engine.reads_text:
        lines, result = await inferred(engine, picture)
        return frame(lines, result=result)
    found = await read_areas(reader, picture, areas_of(options.roi or (), Rect.of(picture)))
    lines, blocks = await engine.threads.run(laid_out, found, bool(options.words))
    return frame(lines, blocks=blocks)


async def read_areas(
    reader: PictureReader, picture: Array, areas: Sequence[Rect]
) -> list[ReadLine]:
    """Their lines, in no order."""
    quads = [quad for it in await gather(partial(_find, reader, picture), areas) for quad in it]
    quads = outside(reader.options.ignore or (), Rect.of(picture), quads)
    return await reader.legible(picture, await reader.recognize(picture, quads))


async def _find(reader: PictureReader, picture: Array, area: Rect) -> list[Quad]:
    scale = scaling.first_scale(area, reader.options.detector.megapixels)
    inked = await reader.engine.threads.run(inked_areas, picture, area, scale)
    found = await gather(lambda part: reader.detect(picture, part, scale), inked)
    return scaling.or_whole_strip([quad for it in found for quad in it], area) if inked else []
