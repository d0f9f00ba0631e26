"""From an image or a page to its frame."""

from collections.abc import Sequence
from functools import partial

from streamocr.pipeline.engine.concurrency import gather
from streamocr.pipeline.read.inference import inferred
from streamocr.pipeline.read.page import laid_out
from streamocr.pipeline.read.picture import MOST_LINES, PictureReader, unread_in
from streamocr.pipeline.records import Frame
from streamocr.pipeline.regions import areas_of, outside
from streamocr.stages.ocr import scaling
from streamocr.stages.ocr.fused import Cutter
from streamocr.stages.ocr.geometry import Quad, Rect
from streamocr.stages.ocr.initials import isolated
from streamocr.stages.ocr.layout.rules import Rule
from streamocr.stages.ocr.missed import finds
from streamocr.stages.ocr.orientation import ReadLine, likeliest
from streamocr.stages.ocr.paper import inked_areas
from streamocr.stages.ocr.revision import Revision, revised
from streamocr.stages.ocr.scripts import Sign
from streamocr.stages.ocr.sheet import Sheet
from streamocr.stages.ocr.underscores import with_underscores
from streamocr.stages.shapes.tensors import Array


async def read_still(reader: PictureReader, name: str, index: int, picture: Array) -> Frame:
    engine, options = reader.engine, reader.options
    (height, width), kept = picture.shape[:2], picture if options.pictures else None
    frame = partial(Frame, name, index, None, width, height, picture=kept)
    if not engine.reads_text:
        lines, result = await inferred(engine, picture)
        return frame(lines, result=result)
    found, rules = await _read(reader, picture, areas_of(options.roi or (), Rect.of(picture)))
    lines, blocks = await engine.threads.run(laid_out, found, bool(options.words), rules)
    return frame(lines, blocks=blocks, unread=unread_in(found))


async def read_areas(
    reader: PictureReader, picture: Array, areas: Sequence[Rect]
) -> list[ReadLine]:
    """Their lines, in no order."""
    found, _ = await _read(reader, picture, areas)
    return found


async def _read(
    reader: PictureReader, picture: Array, areas: Sequence[Rect]
) -> tuple[list[ReadLine], list[Rule]]:
    run, options = reader.engine.threads.run, reader.options
    quads = [quad for it in await gather(partial(_find, reader, picture), areas) for quad in it]
    quads = outside(options.ignore or (), Rect.of(picture), quads)
    if not 0 < len(quads) <= MOST_LINES:
        return await reader.recognize(picture, quads), []
    quads = list(map(likeliest, quads)) if options.recognizer.rotations else quads
    cutter, parts, uncut = await run(_cut, picture, quads)
    found = await reader.recognize(picture, parts)
    sheet, proposed = await run(_missed, picture, cutter, found, options.recognizer.min_score)
    revisions = [*uncut, *(it for it in proposed if _is_wanted(it, reader, picture, areas))]
    again = await gather(partial(_reread, reader, picture), revisions)
    found = await run(lambda: with_underscores(sheet, revised(found, revisions, again)))
    return await reader.legible(picture, found), await run(sheet.rules)


def _cut(picture: Array, quads: Sequence[Quad]) -> tuple[Cutter, list[Quad], list[Revision]]:
    cutter = Cutter(Sheet.of(picture, quads), quads)
    return cutter, cutter.cut(quads), cutter.second_thoughts(quads)


def _missed(
    picture: Array, cutter: Cutter, found: Sequence[ReadLine], least_score: float
) -> tuple[Sheet, list[Revision]]:
    sheet = cutter.sheet
    # A word of another script might pass for Latin, if it were read alone.
    read = {
        at: quad
        for at, (quad, reading) in enumerate(found)
        if reading.score >= least_score or reading.sign is Sign.FOREIGN
    }
    if not read:
        return sheet, []
    if 2 * len(sheet.level_boxes(read)) < len(read):  # the page has proved to be upside down
        sheet = Sheet.of(picture, list(read.values()))
    return sheet, [part for revision in finds(sheet, read) for part in cutter.parts(revision)]


async def _reread(reader: PictureReader, picture: Array, revision: Revision) -> list[ReadLine]:
    if not revision.initial:
        return await reader.read(picture, revision.quads)
    letter, *beside = revision.quads
    alone, quad = isolated(picture, letter)
    (line,) = await reader.read(alone, [quad])
    return [line._replace(quad=letter), *await reader.read(picture, beside)]


def _is_wanted(
    revision: Revision, reader: PictureReader, picture: Array, areas: Sequence[Rect]
) -> bool:
    kept = outside(reader.options.ignore or (), Rect.of(picture), revision.quads)
    within = all(any(Rect.around(it).share_in(area) > 0.9 for area in areas) for it in kept)
    return within and len(kept) == len(revision.quads)


async def _find(reader: PictureReader, picture: Array, area: Rect) -> list[Quad]:
    scale = scaling.first_scale(area, reader.options.detector.megapixels)
    inked = await reader.engine.threads.run(inked_areas, picture, area, scale)
    found = await gather(lambda part: reader.detect(picture, part, scale), inked)
    return scaling.or_whole_strip([quad for it in found for quad in it], area) if inked else []
