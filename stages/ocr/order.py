"""Reading order, for those who need no blocks."""

from collections.abc import Sequence

import numpy as np

from streamocr.stages.ocr.geometry import Quad
from streamocr.stages.ocr.layout.blocks import blocks_of, reading_plane
from streamocr.stages.ocr.layout.plane import mapped, pieces_of


def reading_order(quads: Sequence[Quad], texts: Sequence[str] = ()) -> list[int]:
    if len(quads) < 2:
        return list(range(len(quads)))
    return [index for block in blocks_of(quads, texts) for index in block.indices]


def rows_of(quads: Sequence[Quad], texts: Sequence[str] = ()) -> list[list[int]]:
    """Reading order, with the boxes that stand side by side in one list."""
    order = reading_order(quads, texts)
    if len(order) < 2:
        return [order] if order else []
    corners = np.array(quads, float)
    boxes = pieces_of(mapped(corners, reading_plane(corners, texts)))
    rows = [order[:1]]
    for index in order[1:]:
        last, box = boxes[rows[-1][-1]], boxes[index]
        if last.is_level_with(box, 0.5) and last.overlap(box) < min(last.width, box.width) / 2:
            rows[-1].append(index)
        else:
            rows.append([index])
    return rows
