"""Video frames as a player shows them: upright, with square pixels."""

from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Self, SupportsFloat, cast

import cv2
import numpy as np
from av.video import VideoFrame
from av.video.reformatter import VideoReformatter

from streamocr.stages.errors import InputError
from streamocr.stages.ocr.geometry import Rect
from streamocr.stages.shapes.tensors import Array

PLANAR = {f"yuv{j}{n}p" for j in ("", "j") for n in (420, 422, 444)}
# FFmpeg converts none of the other colour matrices, and text can do without exact colours.
CONVERTIBLE, UNSPECIFIED = (0, 1, 2, 4, 5, 6, 7, 9), 2
_UNTURNED = np.eye(3, dtype=np.int32).tobytes()
MOST_PIXELS = 8192 * 4608
MOST_STRETCH, MOST_GROWTH = 0.05, 1.5


class TimedFrame:
    """One frame, on screen from `time` to `until`. Its pixels are converted when first used."""

    def __init__(self, frame: VideoFrame, display: "Display", time: float, until: float) -> None:
        self.time, self.until, self.rect = round(time, 6), round(until, 6), display.rect
        self._frame, self._display = frame, display
        self._planes: dict[int, Array] = {}

    def rgb(self) -> Array:
        return self._display.turned(self._display.rgb(self._frame))

    def plane(self, number: int, part: Rect | None = None) -> Array:
        """Luma (0) or chroma (1, 2), which may have fewer pixels. `part` is in those of luma."""
        if number not in self._planes:
            self._planes[number] = self._display.turned(self._stored[number])
        plane = self._planes[number]
        if part and number:
            across, down = plane.shape[1] / self.rect.width, plane.shape[0] / self.rect.height
            left, top, right, bottom = part
            part = Rect(*map(round, (left * across, top * down, right * across, bottom * down)))
        return part.cut(plane) if part else plane

    @cached_property
    def _stored(self) -> Sequence[Array]:
        return self._display.planes(self._frame)


class Display:
    """The first frame fixes the size, as it does a player's window. For one thread at a time."""

    def __init__(
        self, first: VideoFrame, aspect: SupportsFloat | None, matrix: bytes | None
    ) -> None:
        self._matrix = np.frombuffer(matrix or _UNTURNED, np.int32)[[0, 1, 3, 4]].tolist()
        self._aspect, self._stored = float(aspect or 1), (first.width, first.height)
        self._first = max(round(first.width * self._aspect), 1), first.height
        self._resize(self._first)

    def of(self, frame: VideoFrame) -> Self:
        """Another, for a frame that would be stretched or lose its detail at the first's size."""
        width, height = self._first
        wide, tall = frame.width / self._stored[0], frame.height / self._stored[1]
        # Broadcasts vary the width of their pixels, which are seldom square, for the same picture.
        alike = (tall == 1 and self._aspect != 1) or abs(wide / tall - 1) < MOST_STRETCH
        if not (alike and max(wide, tall) <= MOST_GROWTH):
            width, height = max(round(frame.width * self._aspect), 1), frame.height
        if (width, height) == self._size:
            return self
        (other := copy(self))._resize((width, height))
        return other

    def _resize(self, size: tuple[int, int]) -> None:
        check_size(*size)
        self._size = size
        self._converters = defaultdict[str, VideoReformatter](VideoReformatter)
        sideways = abs(self._matrix[1]) > abs(self._matrix[0])
        self.rect = Rect(0, 0, *size[:: -1 if sideways else 1])

    def rgb(self, frame: VideoFrame) -> Array:
        if _has_alpha(frame):
            return _on_grey(self._converted(frame, "rgba").to_ndarray())
        return self._converted(frame, "rgb24").to_ndarray()

    def planes(self, frame: VideoFrame) -> Sequence[Array]:
        if _has_alpha(frame):
            return cv2.split(cv2.cvtColor(self.rgb(frame), cv2.COLOR_RGB2YUV))
        fits = (frame.width, frame.height) == self._size and frame.planes[0].line_size > 0
        if not (fits and frame.format.name in PLANAR):
            frame = self._converted(frame, "yuv420p")
        return [
            np.frombuffer(cast(bytes, it), np.uint8).reshape(it.height, -1)[:, : it.width]
            for it in frame.planes
        ]

    def turned(self, array: Array) -> Array:
        """The display matrix takes (x, y) to (ax + cy, bx + dy)."""
        a, b, c, d = self._matrix
        if abs(b) > abs(a):
            array, a, d = cv2.transpose(array), c, b
        if a < 0 or d < 0:
            array = cv2.flip(array, -1 if a < 0 and d < 0 else int(a < 0))
        return array

    def _converted(self, frame: VideoFrame, pixels: str) -> VideoFrame:
        if frame.colorspace not in CONVERTIBLE:
            frame.colorspace = UNSPECIFIED
        return self._converters[pixels].reformat(frame, *self._size, pixels, threads=1)


def _has_alpha(frame: VideoFrame) -> bool:
    return any(component.is_alpha for component in frame.format.components)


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
