"""Which of a page's characters a viewer shows.

A character is visible if the page looks different without it. That one test sees through white,
transparent, covered and clipped text, and layers that are switched off.
"""

from collections.abc import Sequence
from itertools import compress

import cv2
import numpy as np

from streamocr.pipeline.sources.pdf.glyphs import Glyphs, Run
from streamocr.pipeline.sources.pdf.page import Page
from streamocr.stages.ocr.geometry import Rect
from streamocr.stages.shapes.tensors import Array

FAINTEST = 12  # levels in any one channel
MOST_LAYERS = 8
SPECK = 2  # pixels of a sketch, which has 100 to the inch


def visible(page: Page, glyphs: Glyphs, runs: Sequence[Run]) -> Array:
    """Text that overlaps other text is tested apart from it, as one may be a hidden draft."""
    sketch = page.sketch()
    boxes = _in_sketch(glyphs.ink, sketch)
    layers = _layers(boxes, glyphs.runs, sketch.shape)
    halves = np.zeros(len(glyphs), int)
    for layer in np.unique(layers[layers < MOST_LAYERS]):
        bare = page.sketch(without=compress(runs, layers == layer))
        own = layers[glyphs.runs] == layer
        halves[own] = _inked_halves(differing(sketch, bare), boxes[own])
    for at in np.flatnonzero(halves == 0).tolist():
        if colour := runs[glyphs.runs[at]].colour:
            halves[at] = 2 * _would_show(glyphs.ink[at], glyphs.cells[at], colour, sketch)
    return _by_words(glyphs, halves)


def _in_sketch(boxes: Array, sketch: Array) -> Array:
    outwards = np.hstack([np.floor(boxes[:, :2] / 2), np.ceil(boxes[:, 2:] / 2)])
    return outwards.clip(0, sketch.shape[1::-1] * 2).astype(int)


def _layers(boxes: Array, runs: Array, shape: tuple[int, ...]) -> Array:
    """For each run, the first layer in which it overlaps no other."""
    order = np.argsort(runs, kind="stable")
    boxes, starts = boxes[order], np.flatnonzero(np.diff(runs[order], prepend=-1))
    firsts = np.minimum.reduceat(boxes[:, :2], starts) + 1  # neighbours may touch
    lasts = np.maximum(np.maximum.reduceat(boxes[:, 2:], starts) - 1, firsts + 1)
    taken, layers = np.zeros(shape[:2], np.uint8), []
    for left, top, right, bottom in np.hstack([firsts, lasts]).tolist():
        patch = taken[top:bottom, left:right]
        used = int(np.bitwise_or.reduce(patch, axis=None))
        free = ~used & (used + 1)
        patch |= free & 0xFF
        layers.append(free.bit_length() - 1)
    return np.array(layers)


def differing(one: Array, other: Array) -> Array:
    """Where any of the four channels has a difference that the eye can see."""
    differences = cv2.absdiff(one, other)
    cv2.threshold(differences, FAINTEST, 1, cv2.THRESH_BINARY, dst=differences)
    mask: Array = (differences.view(np.uint32)[..., 0] != 0).view(np.uint8)
    return mask


def _inked_halves(changed: Array, boxes: Array) -> Array:
    """How many of each box's upper and lower half hold a change. A dash has no halves."""
    sums, (left, top, right, bottom) = cv2.integral(changed), boxes.T
    is_thin = (bottom - top <= 2 * SPECK) & (top < bottom)

    def inked(top: Array, bottom: Array) -> Array:
        count = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
        return np.asarray(count > 0, int)

    # Glyphs are drawn on whole rows of pixels, so up to one from their box.
    whole = inked(np.maximum(top - 1, 0), np.minimum(bottom + 1, len(changed)))
    halves = inked(top, (top + bottom + 1) // 2) + inked((top + bottom) // 2, bottom)
    return np.where(is_thin, 2 * whole, halves)


def _would_show(ink: Array, cell: Array, colour: tuple[int, ...], sketch: Array) -> bool:
    """For a glyph that no font here has: whether it is on bare paper of another colour."""
    paper = Rect(*_in_sketch(cell[None], sketch)[0]).cut(sketch)[..., :3]
    if min(ink[2:] - ink[:2]) > 0.1 or not paper.size:
        return False
    plain = np.median(paper, axis=(0, 1))
    is_bare = np.mean(np.abs(paper - plain) <= FAINTEST) > 0.8
    return bool(is_bare and np.abs(plain - colour[:3]).max() * colour[3] / 255 > FAINTEST)


def _by_words(glyphs: Glyphs, halves: Array) -> Array:
    """A faint stop belongs to its word, and a tail that pokes out of a black bar does not."""
    words = np.cumsum(glyphs.before != "")
    is_speck = (glyphs.ink[:, 2:] - glyphs.ink[:, :2]).min(axis=1) < SPECK
    is_shown = 2 * np.bincount(words, halves == 2) >= np.bincount(words)
    shown: Array = (halves == 2) | (is_shown[words] & ((halves == 1) | is_speck))
    return shown
