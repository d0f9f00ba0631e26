"""From a page's boxes to its blocks, in reading order."""

from collections.abc import Iterable, Sequence
from statistics import median
from typing import Literal, NamedTuple

import numpy as np

from streamocr.stages.ocr.geometry import Quad
from streamocr.stages.ocr.layout import wording
from streamocr.stages.ocr.layout.columns import regions
from streamocr.stages.ocr.layout.facing import facing
from streamocr.stages.ocr.layout.grids import with_grids
from streamocr.stages.ocr.layout.headings import headings
from streamocr.stages.ocr.layout.paragraphs import is_prose, paragraphs
from streamocr.stages.ocr.layout.phrases import phrases
from streamocr.stages.ocr.layout.pieces import Cells, Piece, in_rows
from streamocr.stages.ocr.layout.plane import flattening, mapped, pieces_of
from streamocr.stages.ocr.layout.rules import Rule, Stroke, strokes
from streamocr.stages.ocr.layout.tables import unstacked, with_tables
from streamocr.stages.shapes.tensors import Array

CROSSWISE = 2.5  # a box this much taller than wide holds text that runs across the page's lines


class Part(NamedTuple):
    kind: Literal["heading", "paragraph", "table"]
    text: str
    indices: tuple[int, ...]
    rows: Cells | None = None


def blocks_of(
    quads: Sequence[Quad], texts: Sequence[str] = (), rules: Sequence[Rule] = ()
) -> list[Part]:
    """Each quad is in exactly one."""
    if not len(quads):
        return []
    corners = np.array(quads, float)
    plane = _reading_plane(corners, texts)
    boxes = pieces_of(mapped(corners, plane), texts)
    size = median(box.size for box in boxes)
    horizontal, vertical = strokes(mapped(np.reshape(rules, (-1, 2, 2)), plane), size / 3)
    grids, boxes = with_grids(boxes, horizontal, vertical, size)
    crosswise = {box for box in boxes if _is_crosswise(box)}
    if len(crosswise) == len(quads):
        crosswise = set()
    body = _body([box for box in boxes if box not in crosswise], grids, horizontal)
    aside = sorted(box.indices[0] for box in crosswise)
    return _with_aside(body, aside, corners, texts) if aside else body


def _reading_plane(quads: Array, texts: Sequence[str]) -> Array:
    """A page that is read from the right is mirrored too."""
    plane: Array = np.diag([-1 if wording.runs_leftwards(texts) else 1, 1, 1]) @ flattening(quads)
    return plane


def _is_crosswise(box: Piece) -> bool:
    return len(box.text) != 1 and box.size > 2 * CROSSWISE * box.width


def _with_aside(
    body: list[Part], aside: list[int], quads: Array, texts: Sequence[str]
) -> list[Part]:
    """Crosswise text has a layout of its own. It comes last, unless it is all above the rest."""
    own = blocks_of(list(quads[aside]), [texts[at] for at in aside] if texts else ())
    own = [part._replace(indices=tuple(aside[at] for at in part.indices)) for part in own]
    above = quads[aside, :, 1].mean() < np.delete(quads, aside, axis=0)[..., 1].min()
    return own + body if above else body + own


def _body(boxes: Sequence[Piece], grids: Sequence[Piece], rules: Sequence[Stroke]) -> list[Part]:
    lines = phrases(boxes)
    pieces = [*grids, *paragraphs(lines)]
    blocks: list[Piece] = []
    for region, pairs in regions(pieces, facing(pieces), rules):
        blocks += with_tables(in_rows(unstacked(region, pairs)))
    return _named(blocks, headings(blocks, [*lines, *(it for grid in grids for it in grid.parts)]))


def _named(blocks: Iterable[Piece], titles: set[Piece]) -> list[Part]:
    groups: list[list[Piece]] = []
    for block in blocks:
        if groups and _runs_on(groups[-1][-1], block, titles):
            groups[-1].append(block)
        else:
            groups.append([block])
    return [
        Part(
            "table" if group[0].cells else "heading" if group[0] in titles else "paragraph",
            wording.unwrapped(block.text for block in group),
            tuple(index for block in group for index in block.indices),
            group[0].cells,
        )
        for group in groups
    ]


def _runs_on(block: Piece, following: Piece, titles: set[Piece]) -> bool:
    """Whether a heading goes on in the next line, or a paragraph in the next column."""
    if block.cells or following.cells or (block in titles) != (following in titles):
        return False
    if block in titles:
        close = 0 < following.top - block.lines[-1].middle < 0.9 * block.size
        return close and block.overlap(following) > 0 and 0.85 < block.size / following.size < 1.18
    if not following.text[:1].islower() or wording.SENTENCE_END.search(block.text):
        return False
    return wording.is_split(block.text) or (is_prose(block) and following.top < block.lines[-1].top)
