"""Finding the frame on which a line appeared, left or became another."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from streamocr.pipeline.sources.frames import TimedFrame
from streamocr.pipeline.video.patch import Patch
from streamocr.pipeline.video.thresholds import ALIKE, BLINK, FAINT, SIMILAR, TICK
from streamocr.stages.ocr.geometry import Quad
from streamocr.stages.shapes.tensors import Array


class Trace(NamedTuple):
    frame: TimedFrame
    """The farthest that shows the line."""
    quad: Quad


def trace(patch: Patch, quad: Quad, frames: Sequence[TimedFrame], velocity: Array | None) -> Trace:
    """Follows a line from the first of `frames`, which run forwards or backwards in time.

    With a `velocity`, even of zero, it may move.
    """
    last, index, strengths = 0, 0, [1.0]
    stride = _frames_in(BLINK, frames[0])
    while index < len(frames) - 1:
        index = min(index + stride, len(frames) - 1)
        frame, elapsed = frames[index], frames[index].time - frames[last].time
        place = quad if velocity is None or not velocity.any() else quad + velocity * elapsed
        if patch.is_untouched(frame, place):
            last, strengths = index, [1.0]
            continue
        view, moved = patch.view(frame, place), velocity
        if velocity is not None and view.correlation < ALIKE and elapsed:
            found = patch.search(frame, place, 1, 1)
            there = view if found is None else patch.view(frame, found)
            if found is not None and there.correlation > max(view.correlation, SIMILAR) + 0.15:
                moved, place, view = (found[0] - quad[0]) / elapsed, found, there
        # Beyond the last look, a line with one other character is not this one.
        other = abs(frame.time - frames[0].time) > TICK and place is quad and view.is_edited
        unbroken = stride > 1 or abs(frames[index - 1].time - frames[last].time) <= BLINK
        if view.present and unbroken and not other:
            last, quad, velocity, strengths = index, place, moved, [view.strength]
        elif stride > 1:
            index, stride = last, 1
        else:
            strengths.append(0 if other else view.strength)
            if other or (abs(elapsed) > BLINK and faded_frames(strengths) < len(strengths) - 2):
                break
    return Trace(frames[last + faded_frames(strengths)], quad)


def _frames_in(seconds: float, frame: TimedFrame) -> int:
    """The fewest that last longer."""
    return int(seconds / max(frame.until - frame.time, 1e-3)) + 1


def has_blinked(patch: Patch, quad: Quad, frames: Sequence[TimedFrame]) -> bool:
    """Whether a still line that is in the first and the last frame went away between them."""
    step = _frames_in(BLINK, frames[0])
    touched = (it for it in frames[step:-1:step] if not patch.is_untouched(it, quad))
    if all(patch.view(frame, quad).present for frame in touched):
        return False
    return trace(patch, quad, frames, None).frame is not frames[-1]


def faded_frames(strengths: Sequence[float]) -> int:
    """How many frames still show a line faintly, given the last that clearly did and those after.

    A fade keeps falling at a like rate, whereas a cut falls once.
    """
    count = 0
    for before, here, after in zip(strengths, strengths[1:], strengths[2:], strict=False):
        if here < FAINT / 2 or before <= here or here - after < (before - here) / 4:
            break
        count += 1
    return count


def turning_point(
    patch: Patch, quad: Quad, frames: Sequence[TimedFrame], columns: Array
) -> TimedFrame:
    """The first frame that is more like the last than the first, in the `columns` that differ."""
    columns = columns if columns.any() else ~columns
    cuts = (patch.cut(frame, quad)[patch.box[0]] for frame in frames)
    edges = np.array([_outlines(cut)[:, columns].ravel() for cut in cuts])
    edges /= np.linalg.norm(edges, axis=1, keepdims=True) + 1
    progress = (edges - (edges[0] + edges[-1]) / 2) @ (edges[-1] - edges[0])
    return frames[int(np.argmin(np.cumsum(progress[:-1]))) + 1]


def _outlines(pixels: Array) -> Array:
    """The same for white on black as for black on white."""
    return cv2.magnitude(*(cv2.Sobel(pixels, cv2.CV_32F, 1 - n, n) for n in (0, 1)))
