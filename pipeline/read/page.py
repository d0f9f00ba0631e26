"""From lines that have been read to the `lines` and `blocks` of a frame."""

from collections.abc import Iterable, Sequence

from streamocr.pipeline.records import Block, Box, Line, Word, box_of
from streamocr.stages.ocr.layout.blocks import blocks_of
from streamocr.stages.ocr.layout.rules import Rule
from streamocr.stages.ocr.orientation import ReadLine
from streamocr.stages.ocr.words import words_of


def laid_out(
    found: Iterable[ReadLine], words: bool = False, rules: Sequence[Rule] = ()
) -> tuple[tuple[Line, ...], tuple[Block, ...]]:
    """`rules` are the page's ruling lines, which show its tables."""
    read = [line for line in found if line.reading.text]
    lines: list[Line] = []
    blocks = []
    for part in blocks_of([it.quad for it in read], [it.reading.text for it in read], rules):
        numbers = range(len(lines), len(lines) + len(part.indices))
        blocks.append(Block(part.kind, part.text, tuple(numbers), part.rows))
        lines += (_line(read[index], words) for index in part.indices)
    return tuple(lines), tuple(blocks)


def ordered_lines(found: Iterable[ReadLine], words: bool = False) -> tuple[Line, ...]:
    return laid_out(found, words)[0]


def _line(line: ReadLine, words: bool) -> Line:
    parts = tuple(Word(*_fields(word)) for word in words_of(line)) if words else None
    return Line(*_fields(line), parts)


def _fields(found: ReadLine) -> tuple[str, float, Box]:
    return found.reading.text, round(found.reading.score, 4), box_of(found.quad)
