"""Detection on parts of a frame, widened until no line is cut by the edge of its part."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from streamocr.pipeline.engine.concurrency import gather
from streamocr.pipeline.read.picture import PictureReader
from streamocr.pipeline.regions import merged
from streamocr.stages.ocr.geometry import Quad, Rect, letter_size, thickness
from streamocr.stages.ocr.scaling import first_scale
from streamocr.stages.shapes.tensors import Array

WIDENINGS = 3
AMPLE_HEIGHT = 40  # of a line, as the detector sees it
SMALL_LOOK = 32_000  # pixels; a look this cheap may as well be a close one


async def new_quads(
    reader: PictureReader,
    picture: Array,
    bounds: Sequence[Rect],
    is_known: Callable[[Quad], bool],
    areas: Sequence[Rect],
) -> list[Quad]:
    """The whole box of each line that reaches into `areas` and is not known yet."""
    usual = first_scale(Rect.of(picture), reader.options.video.megapixels)

    async def look(area: Rect) -> list[Quad]:
        scale = max(usual, min(math.sqrt(SMALL_LOOK / area.area), 1))
        # Large lettering, or a large false alarm, needs no more detail than usual lettering has.
        sizes = [min(rect.width, rect.height) for rect in pieces if area.holds(rect)]
        return await reader.detect(
            picture, area, min(scale, AMPLE_HEIGHT / max(min(sizes, default=0), 1))
        )

    complete: list[Quad] = []
    pieces: list[Rect] = []
    for attempts_left in reversed(range(WIDENINGS + 1)):
        cut, wider = [], []
        for area, quads in zip(areas, await gather(look, areas), strict=True):
            bound = max(bounds, key=area.share_in)
            for quad in quads:
                rect = Rect.around(quad)
                if is_known(quad) or not any((rect & other).area for other in pieces or areas):
                    continue
                if attempts_left and _is_cut(quad, area, bound):
                    cut.append(rect)
                    wider.append(_room_for(quad) & bound)
                else:  # an earlier look may have seen just a piece of it
                    complete = [q for q in complete if Rect.around(q).share_in(rect) < 0.8] + [quad]
        if not cut:
            break
        areas, pieces = merged(wider), cut
    return _joined_up(complete)


def _joined_up(quads: Sequence[Quad]) -> list[Quad]:
    """On a busy background the detector can break a line at a space."""
    lines: list[Quad] = []
    for quad in sorted(quads, key=lambda each: each[0, 0]):
        for index, line in enumerate(lines):
            steps = abs(quad[0, 1] - line[1, 1]), abs(quad[3, 1] - line[2, 1])
            height = min(thickness(line), thickness(quad))
            follows = -height < quad[0, 0] - line[1, 0] < 0.35 * height
            if follows and max(steps) < 0.25 * height:
                lines[index] = np.array([line[0], quad[1], quad[2], line[3]])
                break
        else:
            lines.append(quad)
    return lines


def _is_cut(quad: Quad, area: Rect, bound: Rect) -> bool:
    """The line may go on past the area: by its next word, or above or below."""
    size = letter_size(quad)
    needed = Rect.around(quad).grown(0.7 * size, 2) & bound
    return not area.holds(needed)


def _room_for(quad: Quad) -> Rect:
    rect = Rect.around(quad)
    size = min(rect.width, rect.height)
    down = rect.height if rect.height > 1.5 * rect.width else 0.8 * size
    return rect.grown(max(rect.width, 6 * size), down)
