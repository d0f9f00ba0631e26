"""The ink of a page, flattened, and at a scale at which its lines are of one known height."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Self

import cv2
import numpy as np
from numpy.typing import ArrayLike

from streamocr.stages.ocr.geometry import Quad, Rect, letter_size
from streamocr.stages.ocr.layout.plane import flattening, mapped
from streamocr.stages.ocr.layout.rules import Rule
from streamocr.stages.shapes.tensors import Array

LINE = 18  # pixels to a line's height
MOST_PIXELS = 6e6
FAINTEST = 24  # levels of grey between ink and paper
# In line heights. Both are longer than any stroke of a letter.
SHORTEST_ACROSS = 2.5
SHORTEST_DOWN = 1.2
THICKEST_RULE = 0.5
LONGEST_STEM = 4.0  # of a large initial


@dataclass(frozen=True)
class Sheet:
    ink: Array
    """1 where it is, without the rules."""
    tinted: Array
    """The same, with what is fainter than the text."""
    plane: Array
    """From the picture to the sheet."""
    across: list[Rect]
    down: list[Rect]
    """The horizontal and the vertical rules, with the edges of shaded cells."""

    @classmethod
    def of(cls, picture: Array, quads: Sequence[Quad]) -> Self:
        grey, plane = _flattened(picture, quads)
        flat = mapped(np.array(quads, float), plane)
        cores = _painted(grey, flat + (flat[:, ::-1] - flat) * 0.12)
        across = _rules(grey, cores, SHORTEST_ACROSS)
        turned = _rules(cv2.transpose(grey), cv2.transpose(cores), SHORTEST_DOWN)
        down = [Rect(it.top, it.left, it.bottom, it.right) for it in turned]
        ink, tinted = _ink(grey, cores)
        for rule in (*across, *down):
            if max(rule.width, rule.height) > LONGEST_STEM * LINE:
                rule.cut(ink)[:] = rule.grown(1, 1).cut(tinted)[:] = 0
        return cls(ink, tinted, plane, across, down)

    def mask(self, quads: Sequence[Quad]) -> Array:
        return _painted(self.ink, mapped(np.reshape(quads, (-1, 4, 2)), self.plane))

    def level_boxes(self, lines: dict[int, Quad]) -> dict[int, Rect]:
        """By number, the lines that run along the sheet's rows and are large enough to judge."""
        flat = mapped(np.reshape(list(lines.values()), (-1, 4, 2)), self.plane)
        run, rise = (flat[:, 1] - flat[:, 0]).T
        level = (run > 0) & (np.abs(rise) < 0.4 * (flat[:, 3, 1] - flat[:, 0, 1]))
        boxes = np.hstack([flat.min(axis=1), flat.max(axis=1)]).round().astype(int).tolist()
        whole = Rect.of(self.ink)
        on_sheet = {
            at: Rect(*box) & whole for at, box in compress(zip(lines, boxes, strict=True), level)
        }
        return {
            at: box for at, box in on_sheet.items() if box.width > 3 and box.height > LINE / 2.5
        }

    def rules(self) -> list[Rule]:
        ends = [(it.left, it.centre[1], it.right, it.centre[1]) for it in self.across]
        ends += [(it.centre[0], it.top, it.centre[0], it.bottom) for it in self.down]
        on_picture = self.to_picture(np.reshape(ends, (-1, 2))).reshape(-1, 4)
        return list(map(tuple, on_picture.tolist()))

    def to_picture(self, points: Array) -> Array:
        return mapped(points, np.linalg.inv(self.plane)).astype(np.float32)


def runs(flags: ArrayLike) -> Array:
    """The start and the end of each run of true values."""
    padded = np.concatenate([[False], flags, [False]])
    return np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2)


def _flattened(picture: Array, quads: Sequence[Quad]) -> tuple[Array, Array]:
    corners, size = np.array(quads, float), max(np.median(list(map(letter_size, quads))), 1)
    plane = flattening(corners)
    flat = mapped(corners, plane)
    # A table's empty cells may lie well outside its text.
    low, high = flat.min(axis=(0, 1)) - 20 * size, flat.max(axis=(0, 1)) + 20 * size
    frame = mapped(Rect.of(picture).quad, plane)
    if not plane[2, :2].any():
        low, high = np.maximum(low, frame.min(axis=0)), np.minimum(high, frame.max(axis=0))
    scale = min(LINE / size, math.sqrt(MOST_PIXELS / np.prod(high - low)), 30_000 / max(high - low))
    plane = np.array([[scale, 0, -scale * low[0]], [0, scale, -scale * low[1]], [0, 0, 1]]) @ plane
    grey, shrunk = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), 1
    while scale * shrunk < 0.6 and min(grey.shape) > 1:  # or thin rules would fall between samples
        grey, shrunk = (
            cv2.resize(grey, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
            2 * shrunk,
        )
    # OpenCV counts from the middle of a pixel, and boxes from its corner.
    half = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
    warp = np.linalg.inv(half) @ plane @ np.diag([shrunk, shrunk, 1]) @ half
    shape = np.ceil((high - low) * scale).astype(int).clip(1).tolist()
    return cv2.warpPerspective(grey, warp, shape, borderMode=cv2.BORDER_REPLICATE), plane


def _painted(like: Array, quads: Array) -> Array:
    mask = np.zeros_like(like)
    for quad in quads.round().astype(np.int32):
        cv2.fillConvexPoly(mask, quad, (1,))
    return mask


def _ink(grey: Array, cores: Array) -> tuple[Array, Array]:
    """What stands out from the paper nearby, be that light or dark, a third as much as the text."""
    coarse = cv2.medianBlur(np.ascontiguousarray(grey[::6, ::6]), 15)
    contrast = cv2.absdiff(grey, cv2.resize(coarse, grey.shape[::-1]))
    in_text = contrast[::3, ::3][cores[::3, ::3] > 0]
    strongest = np.percentile(in_text, 95) if len(in_text) else 0
    ink, tinted = (
        contrast > max(strongest / 3, FAINTEST),
        contrast > max(strongest / 6, FAINTEST / 2),
    )
    return ink.view(np.uint8), tinted.view(np.uint8)


def _rules(grey: Array, cores: Array, shortest: float) -> list[Rect]:
    """Long horizontal edges that are not just those of the letters in `cores`."""
    steps = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((3, 1), np.uint8))
    run = np.ones((1, round(shortest * LINE) | 1), np.uint8)
    straight = cv2.morphologyEx((steps > FAINTEST).view(np.uint8), cv2.MORPH_OPEN, run)
    rules = []
    for contour in cv2.findContours(straight, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, width, height = cv2.boundingRect(contour)
        clear = width - np.count_nonzero(cores[y + height // 2, x : x + width])
        is_thin = cv2.contourArea(contour) < THICKEST_RULE * LINE * width
        if is_thin and clear > (LINE / 2 if width > 10 * LINE else max(LINE, width / 4)):
            rules.append(Rect(x, y, x + width, y + height))
    return rules
