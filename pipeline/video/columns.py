"""Upright Chinese and Japanese, which the detector gives a character or two at a time."""

import re
from collections.abc import Sequence

from streamocr.pipeline.read.picture import PictureReader
from streamocr.pipeline.regions import merged
from streamocr.pipeline.video.rows import stretch
from streamocr.pipeline.video.thresholds import CERTAIN
from streamocr.stages.ocr.geometry import Rect, aspect, turned
from streamocr.stages.ocr.orientation import ReadLine
from streamocr.stages.ocr.words import UNSPACED
from streamocr.stages.shapes.tensors import Array

PIECE = re.compile(f"[{UNSPACED}]+")


async def whole_columns(
    reader: PictureReader, picture: Array, lines: Sequence[ReadLine]
) -> list[ReadLine]:
    """Reads the column through each piece, and a character beyond. It replaces its pieces."""
    pieces = {at: Rect.around(it.quad) for at, it in enumerate(lines) if _is_upright(it)}
    result = dict(enumerate(lines))
    for column in merged(rect.grown(0, min(rect.width, rect.height)) for rect in pieces.values()):
        inside = [at for at, rect in pieces.items() if column.holds(rect)]
        texts = [lines[at].reading for at in inside]
        sure = [it.letters for it in texts if it.score >= CERTAIN and PIECE.fullmatch(it.letters)]
        if not sure or column.height < 2 * column.width:
            continue
        (whole,) = await reader.read(picture, [turned((column & Rect.of(picture)).quad, 1)])
        text = whole.reading.letters
        if all(it in text != it for it in sure) and min(whole.reading.scores) > 0.5:
            result = {at: line for at, line in result.items() if at not in inside}
            result[inside[0]] = _trimmed(whole)
    return list(result.values())


def _is_upright(line: ReadLine) -> bool:
    rect = Rect.around(line.quad)
    return len(line.reading.letters) == 1 or rect.height > rect.width


def _trimmed(line: ReadLine) -> ReadLine:
    places, margin = line.reading.places, 0.6 / aspect(line.quad)
    start, end = places[0] - margin, places[-1] + margin
    inside = tuple((place - start) / (end - start) for place in places)
    return ReadLine(stretch(line.quad, start, end), line.reading._replace(places=inside))
