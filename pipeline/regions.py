"""Regions of interest: X, Y, width and height, in pixels or in fractions of the picture."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from streamocr.stages.errors import InputError
from streamocr.stages.ocr.geometry import Quad, Rect

Region: TypeAlias = tuple[float, float, float, float]


def areas_of(regions: Sequence[Region], whole: Rect) -> list[Rect]:
    """Where to read, with no pixel in two areas. No regions means everywhere."""
    areas = [_in_pixels(region, whole) & whole for region in regions] or [whole]
    if not any(area.area for area in areas):
        message = f"the region of interest lies outside the {whole.width}x{whole.height} picture"
        raise InputError(message, "outside")
    return merged(area for area in areas if area.area)


def outside(regions: Sequence[Region], whole: Rect, quads: Iterable[Quad]) -> list[Quad]:
    """Those that lie mostly outside all of the regions."""
    rects = [_in_pixels(region, whole) for region in regions]
    return [q for q in quads if sum(Rect.around(q).share_in(rect) for rect in rects) < 0.5]


def _in_pixels(region: Region, whole: Rect) -> Rect:
    x, y, width, height = region
    across, down = (whole.width, whole.height) if max(region) <= 1 else (1, 1)
    corners = x * across, y * down, (x + width) * across, (y + height) * down
    return Rect(*map(round, corners))


def merged(rects: Iterable[Rect]) -> list[Rect]:
    """Rectangles that overlap become the one that surrounds them."""
    apart: list[Rect] = []
    for rect in rects:
        while touching := next((other for other in apart if (other & rect).area), None):
            apart.remove(touching)
            rect |= touching
        apart.append(rect)
    return apart
