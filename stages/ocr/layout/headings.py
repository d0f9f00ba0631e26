"""Which blocks are headings."""

from collections.abc import Sequence

import numpy as np

from streamocr.stages.ocr.layout import wording
from streamocr.stages.ocr.layout.paragraphs import is_prose
from streamocr.stages.ocr.layout.pieces import Piece

LARGER = 1.22  # than the body's type
MOST_LINES = 3
LONGEST = 160  # letters


def headings(blocks: Sequence[Piece], lines: Sequence[Piece]) -> set[Piece]:
    """`blocks` are in reading order, and `lines` are all the page's."""
    sizes = np.array([_type_size(line) for line in lines])
    order = sizes.argsort()
    letters = np.cumsum([len(lines[at].text) for at in order])
    body = sizes[order[np.searchsorted(letters, letters[-1] / 2)]]
    found = set()
    for before, block, after in zip([None, *blocks], blocks, [*blocks[1:], None], strict=False):
        if _reads_like_heading(block):
            scale = np.mean([_type_size(line) for line in block.lines]) / body
            if scale > LARGER or (scale > 0.9 and after and _introduces(before, block, after)):
                found.add(block)
    return found


def _type_size(line: Piece) -> float:
    """A box's height varies with its ascenders, and its letters' width with the letters."""
    letter = (line.width + line.size / 2) / max(wording.breadth(line.text), 1)
    return float(line.size**0.7 * min(letter, 0.6 * line.size) ** 0.3)


def _reads_like_heading(block: Piece) -> bool:
    text = block.text
    short = not block.cells and len(block.lines) <= MOST_LINES and 1 < len(text) <= LONGEST
    return (
        short and wording.is_wordy(text) and not text[0].islower() and text[-1] not in ".,;。\uff0c"
    )


def _introduces(before: Piece | None, block: Piece, after: Piece) -> bool:
    """A short line in the body's size, that has space above it and a paragraph close below."""
    below = after.top - block.bottom
    above = block.top - before.bottom if before and before.middle < block.top else np.inf
    if block.parts or not is_prose(after) or block.overlap(after) <= 0 or block.text[-1] == ":":
        return False
    close = -block.size / 2 < below < min(2 * block.size, above + 0.2 * block.size)
    return close and above > 0.3 * block.size and block.width < 0.9 * after.width
