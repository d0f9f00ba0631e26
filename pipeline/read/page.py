"""From lines that have been read to the `lines` and `blocks` of a frame."""

from collections.abc import Iterable, Sequence

from streamocr.pipeline.records import Block, Box, Line, Word, box_of
from streamocr.stages.ocr.geometry import Rect
from streamocr.stages.ocr.order import reading_order
from streamocr.stages.ocr.orientation import ReadLine
from streamocr.stages.ocr.words import words_of


def laid_out(
    found: Iterable[ReadLine], words: bool = False, rules: Sequence[Rect] = ()
) -> tuple[tuple[Line, ...], tuple[Block, ...]]:
    lines = ordered_lines(found, words)
    return lines, tuple(Block("paragraph", line.text, (at,)) for at, line in enumerate(lines))


def ordered_lines(found: Iterable[ReadLine], words: bool = False) -> tuple[Line, ...]:
    lines = [line for line in found if line.reading.text]
    order = reading_order([line.quad for line in lines], [line.reading.text for line in lines])
    return tuple(_line(lines[index], words) for index in order)


def _line(line: ReadLine, words: bool) -> Line:
    parts = tuple(Word(*_fields(word)) for word in words_of(line)) if words else None
    return Line(*_fields(line), parts)


def _fields(found: ReadLine) -> tuple[str, float, Box]:
    return found.reading.text, round(found.reading.score, 4), box_of(found.quad)
