"""Scope 0: from a picture to the quads of its lines (differentiable binarisation)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from stages.ocr.geometry import Quad, Rect, turned
from stages.ocr.paper import is_blank
from stages.shapes.gearbox import Layout
from stages.shapes.gears import Size
from stages.shapes.tensors import Array
from stages.task import Part, Sample

THINNEST_KERNEL = 3
DILATION = np.ones((2, 2), np.uint8)


class View(NamedTuple):
    """RGB pixels, and the scale at which the detector should see them."""

    pixels: Array
    scale: float


@dataclass(frozen=True)
class Detection:
    box_threshold: float
    unclip: float

    def sample(self, view: View) -> Sample:
        pixels = view.pixels
        size = Size(*(max(round(side * view.scale), 1) for side in pixels.shape[:2]))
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
        centre, (width, height), angle = core = cv2.minAreaRect(contour)
        if min(width, height) < THINNEST_KERNEL:
            return None
        if (mean := _mean_inside(score, cv2.boxPoints(core))) < self.box_threshold:
            return None
        # The network marks a shrunken core of each line; this offset undoes the shrinking.
        growth = self.unclip * width * height / (width + height)
        return upright(cv2.boxPoints((centre, (width + growth, height + growth), angle))), mean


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


def _mean_inside(score: Array, corners: Array) -> float:
    points = corners.astype(np.int32)
    left, top, width, height = cv2.boundingRect(points)
    window = Rect(left, top, left + width, top + height).cut(score)
    mask = np.zeros(window.shape, np.uint8)
    cv2.fillPoly(mask, [points], (1,), offset=(-max(left, 0), -max(top, 0)))
    return float(cv2.mean(window, mask)[0])


def upright(clockwise: Array) -> Quad:
    """Starts at the corner whose next edge points most nearly to the right."""
    corners = clockwise.tolist()
    edges = pairwise([*corners, corners[0]])
    slopes = [abs(math.atan2(y1 - y0, x1 - x0)) for (x0, y0), (x1, y1) in edges]
    return turned(clockwise, slopes.index(min(slopes)))
