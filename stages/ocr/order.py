"""Reading order: rows from the top, except that columns of prose are read one after another."""

from collections.abc import Sequence

import numpy as np

from streamocr.stages.ocr.geometry import Quad
from streamocr.stages.ocr.recognition import RIGHT_TO_LEFT
from streamocr.stages.shapes.tensors import Array

LEFT, TOP, RIGHT, BOTTOM = range(4)
PROSE_ASPECT = 9  # a line of prose is at least this many times as long as it is tall
PROSE_LINES = 3


def reading_order(quads: Sequence[Quad], texts: Sequence[str] = ()) -> list[int]:
    if not quads:
        return []
    boxes = _levelled(np.array(quads, float))
    if sum(bool(RIGHT_TO_LEFT.search(text)) for text in texts) > len(texts) / 2:
        boxes[:, [LEFT, RIGHT]] = -boxes[:, [RIGHT, LEFT]]
    return _ordered(boxes, list(range(len(boxes))))


def rows_of(quads: Sequence[Quad], texts: Sequence[str] = ()) -> list[list[int]]:
    """Reading order, with the boxes that stand side by side in one list."""
    boxes = _levelled(np.array(quads, float)) if quads else np.empty((0, 4))
    rows: list[list[int]] = []
    for line in reading_order(quads, texts):
        if rows and len(_rows(boxes, [rows[-1][-1], line])) == 1:
            rows[-1].append(line)
        else:
            rows.append([line])
    return rows


def _levelled(quads: Array) -> Array:
    """Bounding boxes after turning the page so that most of its text runs to the right."""
    x, y = (quads[:, 1] - quads[:, 0]).T
    angles = np.arctan2(y, x)
    agreement = np.cos(angles[:, None] - angles[np.argsort(-np.hypot(x, y))[:50]]) > 0.99
    # Long lines count for more, but one stamp must not outvote a few labels.
    along = agreement[:, np.argmax(np.hypot(x, y) ** 0.5 @ agreement)]
    angle = np.arctan2(y[along].sum(), x[along].sum())
    level = quads @ np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return np.hstack([level.min(axis=1), level.max(axis=1)])


def _ordered(boxes: Array, lines: list[int]) -> list[int]:
    order: list[int] = []
    for block in _blocks(boxes, _rows(boxes, lines)):
        columns = [column for column in _columns(boxes, block) if _is_prose(boxes[column])]
        prose = [line for column in columns for row in _rows(boxes, column) for line in row]
        if len(columns) > 1 and len(block) - len(prose) < PROSE_LINES:
            # What stands in a gutter is a heading or a page number.
            strays = sorted(set(block) - set(prose), key=block.index)
            above = [line for line in strays if boxes[line, TOP] <= boxes[prose, TOP].min()]
            order += above + prose + strays[len(above) :]
        else:
            order += block
    return order


def _rows(boxes: Array, lines: list[int]) -> list[list[int]]:
    tops, bottoms = boxes[lines, TOP], boxes[lines, BOTTOM]
    middles = dict(zip(lines, (tops + bottoms) / 2, strict=True))
    heights = dict(zip(lines, bottoms - tops, strict=True))
    rows: list[list[int]] = []
    for line in sorted(lines, key=middles.__getitem__):
        first = rows[-1][0] if rows else line
        if rows and middles[line] - middles[first] < min(heights[line], heights[first]) / 2:
            rows[-1].append(line)
        else:
            rows.append([line])
    return [sorted(row, key=lambda line: boxes[line, LEFT]) for row in rows]


def _blocks(boxes: Array, rows: list[list[int]]) -> list[list[int]]:
    """Runs of rows that leave a gutter open. A heading across the gutter ends a run."""
    blocks: list[list[int]] = []
    covered = np.empty((0, 2))  # the stretches of the page's width that the last run takes up
    for row in rows:
        own = boxes[row][:, [LEFT, RIGHT]]
        covered = _joined(np.vstack([covered, own]))
        if blocks and len(covered) > 1:
            blocks[-1] += row
        else:
            blocks.append(row)
            covered = own
    return blocks


def _joined(stretches: Array) -> Array:
    """From the left, with those that overlap made one."""
    lefts, rights = stretches[np.argsort(stretches[:, 0])].T
    firsts = np.flatnonzero(np.append(True, lefts[1:] > np.maximum.accumulate(rights)[:-1]))
    return np.column_stack([lefts[firsts], np.maximum.reduceat(rights, firsts)])


def _columns(boxes: Array, lines: list[int]) -> list[list[int]]:
    across = np.array(lines)[np.argsort(boxes[lines, LEFT])]
    starts = _joined(boxes[across][:, [LEFT, RIGHT]])[1:, 0]
    gutters = np.searchsorted(boxes[across, LEFT], starts)
    return [column.tolist() for column in np.split(across, gutters)]


def _is_prose(column: Array) -> bool:
    widths, heights = (column[:, 2:] - column[:, :2]).T
    return len(column) >= PROSE_LINES and bool(np.median(widths / heights.clip(1)) >= PROSE_ASPECT)
