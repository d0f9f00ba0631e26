"""Large initials, which the detector overlooks or takes for part of the lines beside them."""

from collections.abc import Iterator

import cv2
import numpy as np

from streamocr.stages.ocr.geometry import Quad, Rect
from streamocr.stages.ocr.revision import Revision
from streamocr.stages.ocr.sheet import LINE, Sheet
from streamocr.stages.shapes.tensors import Array

HEIGHTS = 1.35, 8.0  # in line heights
MOST_TRIED = 200


def initials(sheet: Sheet, blots: Array, boxes: dict[int, Rect]) -> Iterator[Revision]:
    """Each has a box for the letter, and then one for each line that ran into it."""
    width, height = (blots[:, 2:] - blots[:, :2]).T / LINE
    large = (
        (HEIGHTS[0] < height) & (height < HEIGHTS[1]) & (height / 5 < width) & (width < 2 * height)
    )
    numbers, edges = np.array(list(boxes), int), np.reshape(list(boxes.values()), (-1, 4))
    for letter in map(Rect._make, blots[large][:MOST_TRIED].tolist()):
        lefts, tops, rights, bottoms = edges.T
        middles = (tops + bottoms) / 2
        near = (letter.top < middles) & (middles < letter.bottom)
        near &= (letter.left - LINE < lefts) & (lefts < letter.right + LINE)
        lines = near & (rights > letter.right + 5 * LINE)
        if lines.sum() < 2 or abs(tops[lines].min() - letter.top) > 0.6 * LINE:
            continue
        touching = near & (lefts < letter.right - LINE / 4)
        parts = [_beside(boxes[at], letter) for at in numbers[touching & lines].tolist()]
        quads = [sheet.to_picture(box.quad) for box in (letter.grown(2, 2), *parts)]
        yield Revision(quads, spare=len(parts), initial=True)


def isolated(picture: Array, letter: Quad) -> tuple[Array, Quad]:
    """The letter alone on its paper, with the margin that the lines round it do not leave."""
    box = Rect.around(letter) & Rect.of(picture)
    pixels, margin = box.cut(picture), max(box.width, box.height)
    paper = np.median(np.vstack([pixels[0], pixels[-1], pixels[:, 0]]), axis=0).tolist()
    alone = cv2.copyMakeBorder(
        pixels, margin, margin, margin, margin, cv2.BORDER_CONSTANT, value=paper
    )
    centre = letter.mean(axis=0)
    return alone, (letter - centre) * 1.4 + centre - box[:2] + margin


def _beside(line: Rect, letter: Rect) -> Rect:
    """A box that took in the whole letter is too tall as well."""
    bottom = line.top + round(1.2 * LINE) if line.height > 1.5 * LINE else line.bottom
    return line._replace(left=letter.right, bottom=bottom)
