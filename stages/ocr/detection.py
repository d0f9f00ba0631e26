"""Scope 0: from a picture to the quads of its lines (differentiable binarisation)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from streamocr.stages.ocr.geometry import Quad, Rect, turned
from streamocr.stages.ocr.paper import is_blank
from streamocr.stages.shapes.gearbox import Layout
from streamocr.stages.shapes.gears import Size, Wanted
from streamocr.stages.shapes.tensors import Array
from streamocr.stages.task import Part, Sample

Corners = Sequence[tuple[float, float]]

THINNEST_KERNEL = 3
DILATION = np.ones((2, 2), np.uint8)


class View(NamedTuple):
    """RGB pixels, and the scale at which the detector should see them."""

    pixels: Array
    scale: float
    squeeze: float = 0.0


@dataclass(frozen=True)
class Detection:
    box_threshold: float
    unclip: float

    def sample(self, view: View) -> Sample:
        pixels = view.pixels
        height, width = (max(round(side * view.scale), 1) for side in pixels.shape[:2])
        size = Wanted(height, width, view.squeeze)
        # Padding in the colour of the border draws no edge for the network to find.
        border = np.concatenate([pixels[-1, ::4], pixels[::4, -1]])
        return Sample(pixels, size, tuple(map(int, np.median(border, axis=0))))

    def decode(self, view: View, layout: Layout, parts: Sequence[Part]) -> list[Quad]:
        size = layout.size
        if len(parts) > 1:
            parts = [_muted_if_blank(part, view.pixels, size) for part in parts]
        score, kernel = _stitched(parts, "score", size), _stitched(parts, "kernel", size)
        return [on_picture(quad, view.pixels, size) for quad, _ in self.boxes(score, kernel)]

    def boxes(self, score: Array, kernel: Array) -> list[tuple[Quad, float]]:
        """Each line's quad on the maps, and its score."""
        cores = cv2.dilate(kernel, DILATION)
        contours, _ = cv2.findContours(cores, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        return list(filter(None, (self._box(contour, score) for contour in contours)))

    def _box(self, contour: Array, score: Array) -> tuple[Quad, float] | None:
        centre, (width, height), angle = cv2.minAreaRect(contour)
        if min(width, height) < THINNEST_KERNEL:
            return None
        if (
            mean := _mean_inside(score, _corners(centre, width, height, angle))
        ) < self.box_threshold:
            return None
        # The network marks a shrunken core of each line; this offset undoes the shrinking.
        growth = self.unclip * width * height / (width + height)
        return upright(centre, width + growth, height + growth, angle), mean


def on_picture(quad: Quad, pixels: Array, size: Size) -> Quad:
    """From a map of `size` back to the pixels that were resized to it."""
    height, width = pixels.shape[:2]
    across, down = width / size.width, height / size.height
    moved = [
        (min(max(x * across, 0), width), min(max(y * down, 0), height)) for x, y in quad.tolist()
    ]
    return np.array(moved, np.float32)


def _muted_if_blank(part: Part, pixels: Array, size: Size) -> Part:
    """With nothing at all to go by, the network may take a whole tile for text."""
    top, left, height, width = part.tile
    corners = on_picture(np.array([[left, top], [left + width, top + height]]), pixels, size)
    if not is_blank(Rect.around(corners).cut(pixels)):
        return part
    return part._replace(outputs={name: np.zeros_like(it) for name, it in part.outputs.items()})


def _stitched(parts: Sequence[Part], name: str, size: Size) -> Array:
    """One map for the whole picture, joined mid-overlap, so that no line is cut at a seam."""
    if len(parts) == 1:
        return parts[0].outputs[name][0, : size.height, : size.width]
    whole = np.empty(size, parts[0].outputs[name].dtype)
    bottoms = {tile.top: tile.top + tile.height for tile, _ in parts}
    rights = {tile.left: tile.left + tile.width for tile, _ in parts}
    for (top, left, height, width), outputs in parts:
        y, x = _seam(top, bottoms), _seam(left, rights)
        whole[top + y : top + height, left + x : left + width] = outputs[name][0, y:height, x:width]
    return whole


def _seam(start: int, ends: dict[int, int]) -> int:
    """How much of a tile's beginning to leave to the tile before it."""
    return max((end - start for other, end in ends.items() if other < start), default=0) // 2


# Each call into OpenCV hands over the GIL, which costs more than these few sums.


def _mean_inside(score: Array, corners: Corners) -> float:
    points = [(int(x), int(y)) for x, y in corners]
    xs, ys = zip(*points, strict=True)
    window = Rect(min(xs), min(ys), max(xs) + 1, max(ys) + 1).cut(score)
    if len({*xs}) == len({*ys}) == 2:
        return float(cv2.mean(window)[0])
    mask = np.zeros(window.shape, np.uint8)
    cv2.fillPoly(mask, [np.array(points)], (1,), offset=(-max(min(xs), 0), -max(min(ys), 0)))
    return float(cv2.mean(window, mask)[0])


def _corners(centre: Sequence[float], width: float, height: float, degrees: float) -> Corners:
    """Clockwise, of a rectangle that is turned clockwise."""
    (x, y), turn = centre, math.radians(degrees)
    cos, sin = round(math.cos(turn), 12) / 2, round(math.sin(turn), 12) / 2
    sides = ((-width, -height), (width, -height), (width, height), (-width, height))
    return [(x + a * cos - b * sin, y + a * sin + b * cos) for a, b in sides]


def upright(centre: Sequence[float], width: float, height: float, degrees: float) -> Quad:
    """A turned rectangle, from the corner whose next edge points most nearly to the right."""
    corners = np.array(_corners(centre, width, height, degrees), np.float32)
    return turned(corners, -round(degrees / 90))
