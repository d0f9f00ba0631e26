"""From a PDF's characters to lines with boxes, as the recogniser would give them."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np

from streamocr.pipeline.sources.pdf_glyphs import Glyphs, Run
from streamocr.stages.ocr.geometry import Quad
from streamocr.stages.ocr.orientation import ReadLine
from streamocr.stages.ocr.recognition import RIGHT_TO_LEFT, Reading, logical_order
from streamocr.stages.shapes.tensors import Array

# In font sizes.
HEIGHT = 1.15
MIDDLE = 0.33  # above the baseline
WIDEST_SPACE = 0.95
NARROWEST_SPACE = 0.15
SAME_ROW = 0.6

TWINS = str.maketrans("()[]", ")(][")
FIRST_SQUARE = "\u2e80"  # from here on come the scripts that are also set in columns
# TeX draws an accent as a character of its own, over its letter.
ACCENTS = dict(
    zip(
        "`\xb4\u02c6\u02dc\xaf\u02d8\u02d9\xa8\u02da\u02dd\u02c7\xb8\u02db",
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)


class Setting:
    """Where each glyph stands along and across its own line. The file gives them in order."""

    def __init__(self, glyphs: Glyphs, runs: Sequence[Run]) -> None:
        self.glyphs = glyphs
        table = np.array([(*run.origin, run.angle, run.size) for run in runs])[glyphs.runs]
        origins, angles, self.sizes = table[:, :2], table[:, 2], table[:, 3]
        firsts, lasts = glyphs.cells[:, :2], glyphs.cells[:, 2:]
        centres = (firsts + lasts) / 2
        in_column = self._in_columns(centres, angles)
        self._angles = angles + in_column * math.pi / 2
        along, across = _axes(self._angles)
        baselines = np.vecdot(origins, across) - MIDDLE * self.sizes
        self._middles = np.where(in_column, np.vecdot(centres, across), baselines)
        # The upright box round a slanting cell is too long by so much.
        slack = np.abs(np.sin(2 * self._angles)) * HEIGHT * self.sizes
        lengths = np.maximum(np.vecdot(lasts - firsts, np.abs(along)) - slack, 0)
        lengths = np.where(in_column, np.minimum(lengths, self.sizes), lengths)
        self._centres = np.vecdot(centres, along)
        self._starts, self._ends = self._centres - lengths / 2, self._centres + lengths / 2
        self._gaps = np.maximum(
            self._starts - np.roll(self._ends, 1), np.roll(self._starts, 1) - self._ends
        )

    def lines(self, breaks: Array) -> Iterator[Array]:
        """The glyphs of each. A line ends at a wide gap, and before any glyph in `breaks`."""
        for row in np.split(np.arange(len(breaks)), np.flatnonzero(self._new_row() | breaks)):
            if len(row):
                yield from self._pieces(row)

    def read(self, line: Array) -> ReadLine:
        letters, before = self._accented(line), self.glyphs.before[line]
        apart = self._gaps[line] > NARROWEST_SPACE * self.sizes[line]
        spaces = np.where((before == " ") | ((before == "\n") & apart), " ", "")
        text = "".join(np.char.add(spaces, letters).tolist()).strip()
        if _runs_from_the_right(text):
            line, text = self._from_the_right(line)
            letters = self.glyphs.letters[line]
        start, end = self._starts[line].min(), self._ends[line].max()
        places = (self._centres[line] - start) / (end - start or 1)
        each = tuple(np.repeat(places, np.char.str_len(letters)).tolist())
        return ReadLine(self._quad(line, start, end), Reading(text, (1.0,) * len(each), each))

    def _from_the_right(self, line: Array) -> tuple[Array, str]:
        """PDFium's order is wrong round numbers and Latin words, so it is worked out afresh."""
        letters = self.glyphs.letters
        is_mark = np.array([unicodedata.category(it) == "Mn" for it in letters[line]])
        bases = line[~is_mark][::-1]  # the letters of a ligature share its place
        bases = bases[np.argsort(self._centres[bases], kind="stable")]
        clusters = [[base] for base in bases.tolist()]
        for mark in line[is_mark].tolist():
            clusters[np.abs(self._centres[bases] - self._centres[mark]).argmin()].append(mark)
        gaps = self._starts[bases[1:]] - np.maximum.accumulate(self._ends[bases])[:-1]
        for at in np.flatnonzero(gaps > NARROWEST_SPACE * self.sizes[bases[1:]])[::-1].tolist():
            clusters.insert(at + 1, [])
        seen = "".join(letters[cluster[0]] if cluster else " " for cluster in clusters)
        ordered = [clusters[at] for at in logical_order(seen)]
        text = "".join("".join(letters[cluster].tolist()) or " " for cluster in ordered)
        return np.concatenate(list(filter(None, ordered))), _with_brackets_right(text)

    def _in_columns(self, centres: Array, angles: Array) -> Array:
        """Upright glyphs that stand one under another, in one run or three in a row."""
        steps = np.diff(centres, axis=0)
        right, down = (np.vecdot(steps, axis) for axis in _axes(angles[1:]))
        size, is_square = self.sizes[1:], self.glyphs.letters >= FIRST_SQUARE
        under = (np.abs(right) < 0.4 * size) & (np.abs(down - size) < 0.6 * size)
        under = np.pad(under & (is_square[1:] | is_square[:-1]), 2)
        sure = under[1:-1] & (under[:-2] | under[2:] | np.pad(np.diff(self.glyphs.runs) == 0, 1))
        stacked: Array = sure[:-1] | sure[1:]
        return stacked

    def _new_row(self) -> Array:
        """A large initial stays with the line that it begins."""
        turned = np.cos(self._angles - np.roll(self._angles, 1)) < 0.999
        sizes = np.array([self.sizes, np.roll(self.sizes, 1)])
        shift = np.abs(self._middles - np.roll(self._middles, 1))
        level = shift <= SAME_ROW * sizes.min(axis=0)
        beside = (shift < sizes.max(axis=0) / 2) & (np.abs(self._gaps) < sizes.min(axis=0))
        new: Array = turned | ~(level | beside)
        return new

    def _pieces(self, row: Array) -> list[Array]:
        """Gaps are sought from the left, as Arabic and Hebrew come in another order."""
        across = row[np.argsort(self._starts[row], kind="stable")]
        gaps = self._starts[across[1:]] - np.maximum.accumulate(self._ends[across])[:-1]
        wide = np.flatnonzero(gaps > WIDEST_SPACE * self.sizes[across[1:]])
        return [np.sort(piece) for piece in np.split(across, wide + 1)]

    def _accented(self, line: Array) -> Array:
        letters = self.glyphs.letters[line].tolist()
        for at in [at for at, letter in enumerate(letters) if letter in ACCENTS]:
            middle = self._centres[line[at]]
            for base in np.flatnonzero((self._starts[line] < middle) & (middle < self._ends[line])):
                if letters[base].isalpha() and letters[base] not in ACCENTS and letters[at]:
                    whole = letters[base].replace("\u0131", "i") + ACCENTS[letters[at]]
                    letters[base], letters[at] = unicodedata.normalize("NFC", whole), ""
        return np.array(letters)

    def _quad(self, line: Array, start: float, end: float) -> Quad:
        """As tall as the line's usual glyph, whatever its initials and indices."""
        usual = line[np.argsort(self.sizes[line], kind="stable")[len(line) // 2]]
        middle, half = self._middles[usual], HEIGHT * self.sizes[usual] / 2
        top, bottom = middle - half, middle + half
        corners = np.array([(start, top), (end, top), (end, bottom), (start, bottom)])
        quad: Quad = (corners @ np.array(_axes(self._angles[usual]))).astype(np.float32)
        return quad


def _runs_from_the_right(text: str) -> bool:
    if not RIGHT_TO_LEFT.search(text):
        return False
    words = [[it for it in word if it.isalpha()] for word in text.split()]
    firsts = [word[0] for word in words if word]
    return 0 < len(firsts) <= 2 * len(RIGHT_TO_LEFT.findall("".join(firsts)))


def _with_brackets_right(text: str) -> str:
    """Some files name a bracket by its look, and others by its sense. Its place tells which."""
    opened = re.sub(r"(?<!\S)[)\]](?=\w)", lambda it: it[0].translate(TWINS), text)
    return re.sub(r"(?<=\S)[(\[](?!\w)", lambda it: it[0].translate(TWINS), opened)


def _axes(angles: Array) -> tuple[Array, Array]:
    """Unit vectors along the text and down across it."""
    cos, sin = np.cos(angles), np.sin(angles)
    return np.array([cos, sin]).T, np.array([-sin, cos]).T
