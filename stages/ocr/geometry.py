"""Quads (four corners, clockwise from the text's top left) and upright rectangles."""

import math
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from streamocr.stages.shapes.tensors import Array

Quad: TypeAlias = Array
TURNS = [np.roll(range(4), -quarters) for quarters in range(4)]  # np.roll is slow on so little


def length(quad: Quad) -> float:
    return math.dist(quad[0], quad[1])


def thickness(quad: Quad) -> float:
    return math.dist(quad[0], quad[3])


def aspect(quad: Quad) -> float:
    """The length in thicknesses."""
    return max(length(quad), 1) / max(thickness(quad), 1)


def letter_size(quad: Quad) -> float:
    """The shorter side, whichever way the line runs."""
    return min(thickness(quad), length(quad))


def turned(quad: Quad, quarters: int) -> Quad:
    """The same area, for text that is turned clockwise by so many quarter turns."""
    return quad.take(TURNS[quarters % 4], axis=0)


class Rect(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def around(cls, points: ArrayLike) -> Self:
        xs, ys = np.transpose(points).tolist()
        return cls(math.floor(min(xs)), math.floor(min(ys)), math.ceil(max(xs)), math.ceil(max(ys)))

    @classmethod
    def of(cls, picture: Array) -> Self:
        return cls(0, 0, picture.shape[1], picture.shape[0])

    @property
    def width(self) -> int:
        return max(self.right - self.left, 0)

    @property
    def height(self) -> int:
        return max(self.bottom - self.top, 0)

    @property
    def area(self) -> int:
        return self.width * self.height

    @property
    def centre(self) -> tuple[int, int]:
        return (self.left + self.right) // 2, (self.top + self.bottom) // 2

    @property
    def quad(self) -> Quad:
        left, top, right, bottom = self
        return np.array([[left, top], [right, top], [right, bottom], [left, bottom]], np.float32)

    def grown(self, across: float, down: float) -> "Rect":
        x, y = round(across), round(down)
        return Rect(self.left - x, self.top - y, self.right + x, self.bottom + y)

    def moved(self, across: float, down: float) -> "Rect":
        x, y = round(across), round(down)
        return Rect(self.left + x, self.top + y, self.right + x, self.bottom + y)

    def cut(self, picture: Array) -> Array:
        """The part of `picture` that this covers, as a view."""
        top, left = max(self.top, 0), max(self.left, 0)
        return picture[top : max(self.bottom, 0), left : max(self.right, 0)]

    def holds(self, other: "Rect") -> bool:
        across = self.left <= other.left and other.right <= self.right
        return across and self.top <= other.top and other.bottom <= self.bottom

    def share_in(self, other: "Rect") -> float:
        return (self & other).area / max(self.area, 1)

    def __and__(self, other: "Rect") -> "Rect":
        left, top = max(self.left, other.left), max(self.top, other.top)
        return Rect(left, top, min(self.right, other.right), min(self.bottom, other.bottom))

    def __or__(self, other: "Rect") -> "Rect":
        return Rect(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))
