"""Video frames as a player shows them: upright, with square pixels, timed from the first."""

import math
from dataclasses import dataclass
from typing import SupportsFloat, cast

import numpy as np
from av.video import VideoFrame
from av.video.reformatter import VideoReformatter

from stages.errors import InputError
from stages.shapes.gears import Size
from stages.shapes.tensors import Array

LUMA_FIRST = {"gray", "nv12", *(f"yuv{j}{n}p" for j in ("", "j") for n in (420, 422, 444))}
MOST_PIXELS = 8192 * 4608
# Past these many seconds, timestamps have jumped. The second is FFmpeg's own rule for streams.
LONGEST_STEP_BACK, LONGEST_STEP = 1.0, 10.0


@dataclass(frozen=True, slots=True)
class Shot:
    """One frame, on screen from `time` to `until`."""

    time: float
    until: float
    luma: Array
    frame: VideoFrame
    screen: "Screen"

    def rgb(self) -> Array:
        return self.screen.show(self.frame, "rgb24")


class Screen:
    """The first frame fixes the size, as it does a player's window."""

    def __init__(self, first: VideoFrame, aspect: SupportsFloat | None, rotation: float) -> None:
        self._turns = round(rotation / 90) % 4
        self._size = Size(first.height, max(round(first.width * float(aspect or 1)), 1))
        self._converters = {"gray": VideoReformatter(), "rgb24": VideoReformatter()}
        check_size(self._size.width, self._size.height)

    def shot(self, frame: VideoFrame, time: float, until: float) -> Shot:
        return Shot(round(time, 6), round(until, 6), self.show(frame, "gray"), frame, self)

    def show(self, frame: VideoFrame, pixels: str) -> Array:
        height, width = self._size
        array: Array
        if pixels == "gray" and frame.format.name in LUMA_FIRST and self._fits(frame):
            plane = frame.planes[0]
            array = np.frombuffer(cast(bytes, plane), np.uint8).reshape(height, -1)[:, :width]
        else:
            array = self._converters[pixels].reformat(frame, width, height, pixels).to_ndarray()
        return np.ascontiguousarray(np.rot90(array, self._turns)) if self._turns else array

    def _fits(self, frame: VideoFrame) -> bool:
        return (frame.height, frame.width) == self._size and frame.planes[0].line_size > 0


def check_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise InputError(f"{width}x{height} is over the limit for video, which is 8K", "too_large")


class Timeline:
    """Turns timestamps into times that never run backwards.

    Where timestamps are `spliced`, as a broadcast's are, a long step forwards is a jump too.
    """

    def __init__(self, stamp: float | None, time: float, *, spliced: bool) -> None:
        self._origin, self.time = (stamp or 0) - time, time
        self._longest = LONGEST_STEP if spliced else math.inf

    def advance(self, stamp: float | None, expected_step: float) -> float:
        if stamp is None:
            self.time += expected_step
        elif -LONGEST_STEP_BACK <= stamp - self._origin - self.time < expected_step + self._longest:
            self.time = max(stamp - self._origin, self.time)
        else:
            self.time += expected_step
            self._origin = stamp - self.time
        return self.time
