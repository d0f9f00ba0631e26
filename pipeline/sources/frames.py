"""Video frames as a player shows them: upright, with square pixels."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import SupportsFloat, cast

import cv2
import numpy as np
from av.video import VideoFrame
from av.video.reformatter import VideoReformatter

from streamocr.stages.errors import InputError
from streamocr.stages.shapes.gears import Size
from streamocr.stages.shapes.tensors import Array

LUMA_FIRST = {"gray", "nv12", *(f"yuv{j}{n}p" for j in ("", "j") for n in (420, 422, 444))}
# FFmpeg converts none of the other colour matrices, and text can do without exact colours.
CONVERTIBLE, UNSPECIFIED = (0, 1, 2, 4, 5, 6, 7, 9), 2
_UNTURNED = np.eye(3, dtype=np.int32).tobytes()
MOST_PIXELS = 8192 * 4608


@dataclass(frozen=True, slots=True)
class TimedFrame:
    """One frame, on screen from `time` to `until`."""

    time: float
    until: float
    luma: Array
    frame: VideoFrame
    display: "Display"
    stands_in: bool = False
    """For frames that were skipped, so its length does not show that the picture held still."""

    def rgb(self) -> Array:
        return self.display.show(self.frame, "rgb24")


class Display:
    """The first frame fixes the size, as it does a player's window."""

    def __init__(
        self, first: VideoFrame, aspect: SupportsFloat | None, matrix: bytes | None
    ) -> None:
        self._matrix = np.frombuffer(matrix or _UNTURNED, np.int32)[[0, 1, 3, 4]].tolist()
        self._size = Size(first.height, max(round(first.width * float(aspect or 1)), 1))
        self._converters = defaultdict[str, VideoReformatter](VideoReformatter)
        check_size(self._size.width, self._size.height)

    def timed(self, frame: VideoFrame, time: float, until: float, stands_in: bool) -> TimedFrame:
        luma = self.show(frame, "gray")
        return TimedFrame(round(time, 6), round(until, 6), luma, frame, self, stands_in)

    def show(self, frame: VideoFrame, pixels: str) -> Array:
        """Each kind of `pixels` is for one thread at a time."""
        height, width = self._size
        if pixels == "gray" and frame.format.name in LUMA_FIRST and self._fits(frame):
            plane = frame.planes[0]
            rows = np.frombuffer(cast(bytes, plane), np.uint8).reshape(height, -1)
            return self._turned(rows[:, :width])
        if frame.colorspace not in CONVERTIBLE:
            frame.colorspace = UNSPECIFIED
        convert = partial(self._converters[pixels].reformat, frame, width, height, threads=1)
        if not any(component.is_alpha for component in frame.format.components):
            return self._turned(convert(pixels).to_ndarray())
        rgb = _on_grey(convert("rgba").to_ndarray())
        return self._turned(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) if pixels == "gray" else rgb)

    def _fits(self, frame: VideoFrame) -> bool:
        return (frame.height, frame.width) == self._size and frame.planes[0].line_size > 0

    def _turned(self, array: Array) -> Array:
        """The display matrix takes (x, y) to (ax + cy, bx + dy)."""
        a, b, c, d = self._matrix
        if abs(b) > abs(a):
            array, a, d = cv2.transpose(array), c, b
        if a < 0 or d < 0:
            array = cv2.flip(array, -1 if a < 0 and d < 0 else int(a < 0))
        return array


def _on_grey(rgba: Array) -> Array:
    """There both black and white text show. An alpha of nothing at all is only padding."""
    rgb, alpha = cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB), cv2.extractChannel(rgba, 3)
    if alpha.min() == 255 or not alpha.any():
        return rgb
    share = alpha * np.float32(1 / 255)
    return cv2.blendLinear(rgb, np.full_like(rgb, 128), share, 1 - share)


def check_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise InputError(f"{width}x{height} is over the limit for video, which is 8K", "too_large")
