"""Which blocks are headings."""

import re
from collections.abc import Sequence

import numpy as np

from streamocr.stages.ocr.layout import wording
from streamocr.stages.ocr.layout.paragraphs import is_prose
from streamocr.stages.ocr.layout.pieces import Piece

LARGER = 1.22  # than the body's type
MOST_LINES = 4
LONGEST = 160  # letters
SECTION = re.compile(r"\d{1,2}(\.\d{1,2})+\.? [^\W\d]")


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
            if block.text[0].islower():
                scale /= LARGER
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
    # The cells of a form's row, or the ends of a running header, are far apart.
    compact = block.width < 0.9 * block.size * wording.breadth(text)
    worded = sum(map(str.isalpha, text)) > len(text) / 4 and not re.match(wording.BULLET, text)
    return short and compact and worded and text[-1] not in ".,;。\uff0c"


def _introduces(before: Piece | None, block: Piece, after: Piece) -> bool:
    """A short line in the body's size, that has space above it and a paragraph close below."""
    below = after.top - block.bottom
    above = block.top - before.bottom if before and before.middle < block.top else np.inf
    leads = is_prose(after) or SECTION.match(block.text)
    if block.parts or not leads or block.overlap(after) <= 0 or block.text[-1] == ":":
        return False
    close = -block.size / 2 < below < min(2 * block.size, above + 0.2 * block.size)
    short = block.width < 0.9 * after.width or not after.parts
    return close and short and above > 0.3 * block.size
