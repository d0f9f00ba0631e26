"""Finding the letters on a page that no line accounts for.

The detector overlooks a lone digit, an initial and the line beside it, and signs at a line's ends.
"""

from collections.abc import Iterator
from functools import reduce
from itertools import islice
from operator import or_

import cv2
import numpy as np

from streamocr.stages.ocr.geometry import Quad, Rect
from streamocr.stages.ocr.initials import initials
from streamocr.stages.ocr.layout.pieces import Piece, chains, side_by_side
from streamocr.stages.ocr.revision import Revision
from streamocr.stages.ocr.sheet import LINE, Sheet
from streamocr.stages.shapes.tensors import Array

# In line heights.
LETTER = 0.35, 1.2  # the height of its ink
SHORTEST_SIGN = 0.35  # an underscore or an equals sign, which is not as tall as a letter
WIDEST_SPACE = 0.9
OVERLAP = 0.35  # of two boxes that share a letter
MARGIN = 0.25

MOST_CLUTTER = 0.05  # the share of ink round a find; a photograph or a drawing has more
MOST_FINDS = 200
FEWEST_LINES = 5


def finds(sheet: Sheet, lines: dict[int, Quad]) -> list[Revision]:
    """`lines` are those that have been read well, by number."""
    covered = sheet.mask(list(lines.values()))
    blots, is_loose = _blots(sheet.ink, covered)
    loose = blots[is_loose & (blots[:, 3] - blots[:, 1] < LETTER[1] * LINE)]
    words, clutter = list(_words(loose, covered)), sheet.tinted & ~covered
    for word in words:
        word.grown(2, 2).cut(clutter)[:] = 0
    boxes = sheet.level_boxes(lines)
    if len(lines) < FEWEST_LINES or np.count_nonzero(clutter) > 2 * MOST_CLUTTER * clutter.size:
        # This is no page, and any post would pass for a 1.
        words = [word for word in words if word.width > 2 * word.height]
    clear = islice((word for word in words if _is_clear(word, clutter)), MOST_FINDS)
    # Words that were not detected have numbers below zero.
    boxes |= {-number: _roomy(word) for number, word in enumerate(clear, 1)}
    revisions = [*initials(sheet, blots, boxes), *_in_rows(sheet, boxes, loose, clutter)]
    return revisions[:MOST_FINDS]


def _blots(ink: Array, covered: Array) -> tuple[Array, Array]:
    """The boxes of the patches of ink from the top, and whether each is outside the lines."""
    *_, stats, centres = cv2.connectedComponentsWithStats(ink)
    order = 1 + np.argsort(stats[1:, cv2.CC_STAT_TOP], kind="stable")
    (x, y, width, height, _), (across, down) = stats[order].T, centres[order].astype(int).T
    return np.column_stack([x, y, x + width, y + height]), covered[down, across] == 0


def _words(blots: Array, like: Array) -> Iterator[Rect]:
    """Letters that are close, as one."""
    letters = blots[blots[:, 3] - blots[:, 1] > LETTER[0] * LINE].tolist()
    if not letters:
        return
    canvas, reach = np.zeros_like(like), LINE // 3
    for letter in letters:
        Rect(*letter).grown(reach, 0).cut(canvas)[:] = 1
    contours, _ = cv2.findContours(canvas, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    for x, y, width, height in map(cv2.boundingRect, contours):
        if height < LETTER[1] * LINE:
            yield Rect(x, y, x + width, y + height).grown(-reach, 0)


def _is_clear(ink: Rect, clutter: Array) -> bool:
    """Whether there is plain paper round it, and little else in its neighbourhood."""
    inner = ink.grown(2, 2)
    for outer in ink.grown(0, 0.7 * LINE), ink.grown(4 * LINE, 4 * LINE):
        there, own = (np.count_nonzero(it.cut(clutter)) for it in (outer, inner & outer))
        if there - own > MOST_CLUTTER * outer.area:
            return False
    return Rect.of(clutter).holds(inner)


def _roomy(ink: Rect) -> Rect:
    """With the paper round it that the recogniser expects."""
    spare = max((0.9 * LINE - ink.height) / 2, 1)
    return ink.grown(max(spare, (ink.height - ink.width) / 2), spare)


def _in_rows(
    sheet: Sheet, boxes: dict[int, Rect], loose: Array, clutter: Array
) -> Iterator[Revision]:
    """What was missed is read with the lines that it adjoins. So are lines that overlap."""
    grown = {at: _grown(box, loose, clutter) for at, box in boxes.items()}
    new = {at for at in boxes if at < 0 or grown[at] != boxes[at]}
    pieces = [Piece(*box, box.height, "", (at,)) for at, box in boxes.items()]
    following = {}
    for left, right in side_by_side(pieces):
        (one,), (other,) = left.indices, right.indices
        gap = (grown[other].left - grown[one].right) / max(left.size, right.size)
        adjoin = gap < (WIDEST_SPACE if {one, other} & new else -OVERLAP)
        if adjoin and left.is_level_with(right, 0.5):
            following[left] = right
    for run in chains(pieces, following):
        numbers = tuple(piece.indices[0] for piece in run)
        if len(run) > 1 or numbers[0] in new:
            whole = reduce(or_, (grown[at] for at in numbers))
            # Where lines overlap, the letter that they share has been given twice.
            yield Revision([sheet.to_picture(whole.quad)], spare=len(run) - 1)


def _grown(box: Rect, loose: Array, clutter: Array) -> Rect:
    """The box with the signs that continue its line."""
    row = loose[slice(*np.searchsorted(loose[:, 1], (box.top, box.bottom + 1)))]
    if not len(row):
        return box
    row = row[row[:, 3] <= box.bottom + 3]
    after = _walk(row[row[:, 2] > box.right], box.right, box.height)
    mirrored = row[row[:, 0] < box.left][:, [2, 1, 0, 3]] * (-1, 1, -1, 1)
    before = _walk(mirrored, -box.left, box.height)
    signs = [*after, *(Rect(-it.right, it.top, -it.left, it.bottom) for it in before)]
    if not signs:
        return box
    whole = reduce(or_, (sign.grown(MARGIN * box.height, 1) for sign in signs), box)
    return whole if _is_clear(whole, clutter) else box


def _walk(blots: Array, edge: int, size: int) -> list[Rect]:
    """Those that follow on from `edge` to the right, unless they are a leader or specks."""
    reached: list[Rect] = []
    for blot in map(Rect._make, sorted(blots.tolist())):
        if blot.left - edge > WIDEST_SPACE * size:
            break
        reached.append(blot)
        edge = max(edge, blot.right)
    dots = sum(max(blot.width, blot.height) < SHORTEST_SIGN * size for blot in reached)
    if dots < len(reached) and dots <= max(len(reached) / 2, 4):
        return reached
    return [blot for blot in reached[:1] if blot.width >= 2 * blot.height]  # a minus sign
