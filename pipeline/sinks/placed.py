"""Advanced SubStation Alpha: subtitles that keep each line's place, size, slant and movement."""

import math
import re
from typing import TextIO
from unicodedata import east_asian_width

import numpy as np

from streamocr.pipeline.records import Record, Span
from streamocr.pipeline.sinks.text import printable
from streamocr.stages.ocr.geometry import aspect, thickness
from streamocr.stages.shapes.tensors import Array

HEADER = """[Script Info]
ScriptType: v4.00+
PlayResX: {}
PlayResY: {}
WrapStyle: 2
ScaledBorderAndShadow: yes

[V4+ Styles]
Format: Name, Fontname, Fontsize, PrimaryColour, SecondaryColour, OutlineColour, BackColour, \
Bold, Italic, Underline, StrikeOut, ScaleX, ScaleY, Spacing, Angle, BorderStyle, Outline, Shadow, \
Alignment, MarginL, MarginR, MarginV, Encoding
Style: Default,Arial,24,&H00FFFFFF,&H00FFFFFF,&H00000000,&H00000000,\
0,0,0,0,100,100,0,0,1,1,0,5,0,0,0,1

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
"""
USUAL_SIZES = ((640, 360), (640, 480), (854, 480), (1280, 720), (1920, 1080), (3840, 2160))
LETTER_WIDTH = 0.45  # of the font size, on average; Chinese ones take twice that


class PlacedSubtitles:
    """Players take events in any order, so each is written as its line ends."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._size: tuple[int, int] | None = None
        self._waiting: list[Span] = []

    def write(self, record: Record) -> None:
        if isinstance(record, Span):
            self._waiting.append(record)
            if size := self._size or record.frame_size:
                self._flush(size)

    def close(self) -> None:
        self._flush(self._size or _likely_size(self._waiting))

    def _flush(self, size: tuple[int, int]) -> None:
        if not self._size:
            self._file.write(HEADER.format(*size))
        self._file.writelines(_event(span, size) for span in self._waiting)
        self._size, self._waiting = size, []


def _likely_size(spans: list[Span]) -> tuple[int, int]:
    """For spans that were stored without the size of their picture."""
    width, height = np.max([(1, 1), *(point for span in spans for point in span.box)], axis=0)
    fitting = (size for size in USUAL_SIZES if width <= size[0] and height <= size[1])
    return next(fitting, (int(width), int(height)))


def _event(span: Span, size: tuple[int, int]) -> str:
    scale: Array = np.divide(size, span.frame_size or size)  # a camera's picture may change size
    quad, path = scale * span.box, np.round(scale * span.path).astype(int).ravel().tolist()
    place = r"\pos({},{})" if path[:2] == path[2:] else r"\move({},{},{},{})"
    across, down = quad[1] - quad[0]
    slant = round(math.degrees(math.atan2(-down, across)))
    widths = sum(2 if east_asian_width(letter) in "WF" else 1 for letter in span.text)
    fitting = min(aspect(quad) / (LETTER_WIDTH * max(widths, 1)), 1)
    tags = rf"\an5{place.format(*path)}\fs{max(round(thickness(quad) * fitting), 1)}"
    tags += rf"\frz{slant}" * (abs(slant) > 2)
    times = f"{_time(span.start)},{_time(span.end)}"
    return f"Dialogue: 0,{times},Default,,0,0,0,,{{{tags}}}{_escaped(span.text)}\n"


def _time(seconds: float) -> str:
    """Rounded down, or a line would come one frame late."""
    minutes, hundredths = divmod(round(seconds * 1000) // 10, 6000)
    return f"{minutes // 60}:{minutes % 60:02}:{hundredths // 100:02}.{hundredths % 100:02}"


def _escaped(text: str) -> str:
    """No escape for a brace works in every player, so it becomes its full-width twin."""
    plain = printable(text).replace("{", "\uff5b").replace("}", "\uff5d")
    return re.sub(r"\\(?=[Nnh])", "\\\\\u2060", plain)
