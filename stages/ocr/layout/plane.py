"""Flattening a page: undoing its turn and its perspective, as the boxes of its lines show them."""

from collections.abc import Sequence

import numpy as np

from streamocr.stages.ocr.layout.pieces import Piece, chains, lines_above, side_by_side
from streamocr.stages.shapes.tensors import Array

PADDING = 0.25  # line heights at either end of a box, enough to close a narrow gutter
FEWEST_LINES = 6  # that can show a perspective
JITTER = 0.08  # line heights by which a box's corner may be off
SHORT = 8  # line heights
STEEPEST = 0.4  # slope, against the page's, of a line that belongs to the page


def flattening(quads: Array) -> Array:
    """The homography after which lines run to the right, and margins straight down."""
    plane = _turning(quads)
    is_square = np.array_equal(quads[:, 0, 1], quads[:, 1, 1])  # as a PDF's own text is
    if len(quads) >= FEWEST_LINES and not is_square:
        for step in _by_lines, _by_rows, _by_margins:
            plane = step(mapped(quads, plane)) @ plane
    return plane


def mapped(points: Array, plane: Array) -> Array:
    moved: Array = points @ plane[:, :2].T + plane[:, 2]
    return moved[..., :2] / moved[..., 2:]


def pieces_of(quads: Array, texts: Sequence[str] = ()) -> list[Piece]:
    """From quads on the flattened page."""
    (lefts, tops), (rights, bottoms) = quads.min(axis=1).T, quads.max(axis=1).T
    thicknesses = np.linalg.norm(quads[:, 3] - quads[:, 0], axis=1)
    # A line that is still a little askew is no taller for that.
    sizes = np.where(rights - lefts > bottoms - tops, thicknesses, np.inf)
    sizes = np.minimum(sizes, bottoms - tops).clip(1e-3)
    middles, pads = (tops + bottoms) / 2, PADDING * np.minimum(sizes, rights - lefts)
    boxes = [lefts + pads, middles - sizes / 2, rights - pads, middles + sizes / 2, sizes]
    return [
        Piece(left, top, right, bottom, size, texts[index] if texts else "", (index,))
        for index, (left, top, right, bottom, size) in enumerate(np.transpose(boxes).tolist())
    ]


def _turning(quads: Array) -> Array:
    """Turns the page about its centre, so that most of its text runs to the right."""
    x, y = (quads[:, 1] - quads[:, 0]).T
    angles = np.arctan2(y, x)
    agreement = np.cos(angles[:, None] - angles[np.argsort(-np.hypot(x, y))[:50]]) > 0.99
    # Long lines count for more, but one stamp must not outvote a few labels.
    along = agreement[:, np.argmax(np.hypot(x, y) ** 0.5 @ agreement)]
    angle = np.arctan2(y[along].sum(), x[along].sum())
    plane = np.eye(3)
    plane[:2, :2] = [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    plane[:2, 2] = -plane[:2, :2] @ quads.mean(axis=(0, 1))
    return plane


def _by_lines(quads: Array) -> Array:
    return _parallel(_axes(quads), quads)


def _by_rows(quads: Array) -> Array:
    """A short box says little about its slope, but two that are far apart in a row say much."""
    links = [
        (left.centre, left.middle, right.centre, right.middle, 1.5 * left.size)
        for left, right in side_by_side(pieces_of(quads))
        if left.is_level_with(right, 0.45) and min(left.width, right.width) < SHORT * left.size
    ]
    return _parallel(np.vstack([_axes(quads), *links]), quads) if links else np.eye(3)


def _by_margins(quads: Array) -> Array:
    """Makes the left margins vertical, if they plainly lean."""
    lines = [line for line in pieces_of(quads) if line.width > line.size]
    under = {
        upper: line
        for line, others in lines_above(lines, reach=3).items()
        for upper in others
        if abs(line.left - upper.left) < 0.5 * line.size
    }
    margins = [
        (run[0].middle, run[0].left, run[-1].middle, run[-1].left, 2 * run[0].size)
        for run in chains(lines, under)
        if len(run) >= FEWEST_LINES
    ]
    leaning = sum(y1 - y0 for y0, x0, y1, x1, size in margins if abs(x1 - x0) > 0.3 * size)
    if leaning <= 0.4 * sum(y1 - y0 for y0, _, y1, _, _ in margins):
        return np.eye(3)
    _, tilt, fan = _parallel(np.array(margins), quads[..., ::-1], fewest=1)[:, 0]
    return np.array([[1, tilt, 0], [0, 1, 0], [0, fan, 1]])


def _axes(quads: Array) -> Array:
    """Of each line, the x and y of its start, those of its end, and its height."""
    sizes = np.linalg.norm(quads[:, 3] - quads[:, 0], axis=1).clip(1)
    return np.column_stack([quads[:, [0, 3]].mean(axis=1), quads[:, [1, 2]].mean(axis=1), sizes])


def _parallel(segments: Array, page: Array, fewest: int = FEWEST_LINES) -> Array:
    """Makes horizontal the segments, which meet in one far point: their slope is linear in y."""
    starts, ends, sizes = segments[:, :2], segments[:, 2:4], segments[:, 4]
    run, rise = (ends - starts).T
    usable = np.abs(rise) < STEEPEST * run
    if usable.sum() < fewest:
        return np.eye(3)
    slopes, errors = rise[usable] / run[usable], JITTER * sizes[usable] / run[usable]
    heights = starts[usable, 1] - slopes * starts[usable, 0]
    tilt, fan = _fit(heights, slopes, errors)
    if np.abs(fan * page[..., 0]).max() > 0.6:  # no page is seen that nearly edge on
        return np.eye(3)
    return np.array([[1, tilt, 0], [-tilt, 1, 0], [fan, 0, 1]])


def _fit(x: Array, y: Array, errors: Array) -> tuple[float, float]:
    """The line a + bx through the points, with no heed to outliers. A doubtful b is zero."""
    weights = errors**-2.0
    for tolerance in (8, 4, 2, 2):
        centre, mean = weights @ x / weights.sum(), weights @ y / weights.sum()
        certainty = weights @ (x - centre) ** 2
        slope = weights @ ((x - centre) * (y - mean)) / max(certainty, 1)
        slope *= slope**2 * certainty > 9
        weights = 1 / (errors**2 + ((y - mean - slope * (x - centre)) / tolerance) ** 2)
    return float(mean - slope * centre), float(slope)
