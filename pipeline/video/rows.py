"""Boxes along a row of text, which may run in any direction."""

import math
from collections.abc import Sequence

import numpy as np

from streamocr.pipeline.video.vote import Letter, Letters
from streamocr.stages.ocr.geometry import Quad, Rect, length, thickness
from streamocr.stages.shapes.tensors import Array


def shares(quads: Sequence[Quad], others: Sequence[Quad]) -> Array:
    """For each pair, the share of the first's upright rectangle that is in the other's."""
    ours, theirs = np.reshape(quads, (-1, 1, 4, 2)), np.reshape(others, (1, -1, 4, 2))
    low, high = ours.min(axis=2), ours.max(axis=2)
    sides = np.minimum(high, theirs.max(axis=2)) - np.maximum(low, theirs.min(axis=2))
    table: Array = sides.clip(0).prod(axis=2) / (high - low).prod(axis=2).clip(1)
    return table


def along_and_across(row: Quad, shift: Array) -> list[float]:
    """A shift in pixels, towards the end of the row and towards its foot."""
    axes = row[1] - row[0], row[3] - row[0]
    return [float(shift @ axis) / max(math.hypot(*axis), 1) for axis in axes]


def extent_on(row: Quad, quad: Quad) -> tuple[float, float] | None:
    """From where to where `quad` covers the row, whose box is 0 to 1. None if it is off it."""
    along, down = row[1] - row[0], row[3] - row[0]
    offsets = quad - row[0]
    xs = (offsets @ along / max(along @ along, 1)).tolist()
    ys = (offsets @ down / max(down @ down, 1)).tolist()
    top, bottom = min(ys), max(ys)
    shared = min(bottom, 1) - max(top, 0)
    if shared < 0.6 * min(bottom - top, 1) or not 0.45 < bottom - top < 2.2:
        return None
    return min(xs), max(xs)


def rebased(letters: Letters, old: Quad, new: Quad) -> list[Letter]:
    """With their places along another box in the same row."""
    start, end = (0, 1) if old is new else extent_on(new, old) or (0, 1)
    return [letter._replace(place=start + letter.place * (end - start)) for letter in letters]


def stretch(row: Quad, start: float, end: float) -> Quad:
    lefts, rights = row[[0, 0, 3, 3]], row[[1, 1, 2, 2]]
    quad: Quad = lefts + (rights - lefts) * np.array([start, end, end, start], np.float32)[:, None]
    return quad


def clipped(row: Quad, bound: Rect) -> Quad:
    """The stretch of it that is on screen."""
    start, end = (row[0] + row[3]) / 2, (row[1] + row[2]) / 2
    axis = int(abs(end - start).argmax())
    places = sorted((bound[axis + n] - start[axis]) / (end - start)[axis] for n in (0, 2))
    first, last = max(places[0], 0), min(places[1], 1)
    return stretch(row, first, last) if first < last and (first, last) != (0, 1) else row


def levelled(quad: Quad) -> Quad:
    """A slight tilt is the detector's noise, and would grow with the line."""
    if abs(quad[1, 1] - quad[0, 1]) > 0.15 * thickness(quad):
        return quad
    left, right = quad[[[0, 1], [3, 2]], 0].mean(axis=0)
    top, bottom = quad[:, 1].reshape(2, 2).mean(axis=1)
    return Rect(*map(round, (left, top, right, bottom))).quad


def joined(quads: Sequence[Quad], gap: float) -> list[Quad]:
    """The detector can break a line at a space. `gap` is in heights."""
    lines = sorted(quads, key=lambda quad: quad[0, 0])
    corners = np.reshape(lines, (-1, 4, 2))
    heights = np.minimum.outer(*[corners[:, 3, 1] - corners[:, 0, 1]] * 2)
    steps = corners[None, :, [0, 3]] - corners[:, None, [1, 2]]  # from each end to each start
    follows = (-heights < steps[..., 0, 0]) & (steps[..., 0, 0] < gap * heights)
    level = abs(steps[..., 1]).max(axis=2, initial=0) < 0.25 * heights
    begins = list(range(len(lines)))  # the box with which each one's line begins
    for left, right in np.argwhere(np.triu(follows & level, 1)):
        first, last = lines[begins[left]], lines[right]
        if begins[right] == right and length(first) + length(last) > 2 * thickness(last):
            begins[right] = begins[left]
            lines[begins[left]] = np.array([first[0], last[1], last[2], first[3]])
    return [line for number, line in enumerate(lines) if begins[number] == number]
