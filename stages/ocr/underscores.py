"""Two underscores are one unbroken stroke, which the recogniser often reads as one."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from streamocr.stages.ocr.geometry import Rect
from streamocr.stages.ocr.orientation import ReadLine
from streamocr.stages.ocr.recognition import Reading
from streamocr.stages.ocr.sheet import Sheet, runs
from streamocr.stages.shapes.tensors import Array

AT_A_WORDS_EDGE = re.compile(r"(?<!\w)_(?=[^\W_])|(?<=[^\W_])_(?!\w)")
DOUBLE = 1.6, 2.7  # the stroke's length, in letters


def with_underscores(sheet: Sheet, found: Sequence[ReadLine]) -> list[ReadLine]:
    lines = list(found)
    doubtful = {at: it.quad for at, it in enumerate(lines) if "_" in it.reading.text}
    for at, box in sheet.level_boxes(doubtful).items():
        quad, reading = lines[at]
        for match in reversed([*AT_A_WORDS_EDGE.finditer(reading.text)]):
            letter = match.start() - reading.text.count(" ", 0, match.start())
            if _is_double(sheet.ink, box, lines[at].reading, letter):
                reading = _doubled(reading, match.start(), letter)
        lines[at] = ReadLine(quad, reading)
    return lines


def _is_double(ink: Array, box: Rect, reading: Reading, letter: int) -> bool:
    places = np.array(reading.places) * box.width
    in_word = [a.isalnum() and b.isalnum() for a, b in pairwise(reading.letters)]
    if sum(in_word) < 2:
        return False
    pitch, x = np.median(np.diff(places)[in_word]), places[letter]
    pixels, waist = box.cut(ink), round(0.6 * box.height)
    for start, end in runs(~pixels[:waist].any(axis=0)).tolist():
        if start <= x < end:
            stroke = pixels[waist:, start:end].sum(axis=1).max()
            return bool(DOUBLE[0] * pitch < stroke < DOUBLE[1] * pitch)
    return False


def _doubled(reading: Reading, at: int, letter: int) -> Reading:
    return reading._replace(
        text=reading.text[: at + 1] + reading.text[at:],
        scores=reading.scores[: letter + 1] + reading.scores[letter:],
        places=reading.places[: letter + 1] + reading.places[letter:],
    )
