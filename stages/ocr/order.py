"""Reading order, for those who need no blocks."""

from collections.abc import Sequence

from streamocr.stages.ocr.geometry import Quad
from streamocr.stages.ocr.layout.blocks import blocks_of


def reading_order(quads: Sequence[Quad], texts: Sequence[str] = ()) -> list[int]:
    if len(quads) < 2:
        return list(range(len(quads)))
    return [index for block in blocks_of(quads, texts) for index in block.indices]
