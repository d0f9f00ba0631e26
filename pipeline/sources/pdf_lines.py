"""From a PDF's characters to lines with boxes, as the recogniser would give them."""

import math
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from streamocr.pipeline.sources.pdf_glyphs import Glyphs, Run
from streamocr.stages.ocr.geometry import Rect
from streamocr.stages.ocr.orientation import ReadLine
from streamocr.stages.ocr.recognition import Reading, logical_order
from streamocr.stages.shapes.tensors import Array

# In font sizes.
HEIGHT = 1.15
MIDDLE = 0.33  # above the baseline
WIDEST_SPACE = 0.95
NARROWEST_SPACE = 0.15
USUAL_SPACE = 0.24
LEAST_TRACKING = 0.06
SAME_ROW = 0.6

RIGHT_TO_LEFT = re.compile("(?=[^\\W\\d])[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
ARABIC_LETTER = "\u0628"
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
        firsts, lasts, centres = glyphs.cells[:, :2], glyphs.cells[:, 2:], glyphs.centres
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
        apart = (glyphs.before == "\n") & (self._gaps > NARROWEST_SPACE * self.sizes)
        self._spaced = np.char.add(
            np.where(apart | (glyphs.before == " "), " ", ""), glyphs.letters
        )

    def lines(self, breaks: Array) -> list[Array]:
        """The glyphs of each. A line ends at a wide gap, and before any glyph in `breaks`."""
        rows = np.cumsum(self._new_row() | breaks)
        # All rows end to end, each from the left: Arabic and Hebrew come in another order.
        shift = rows * 2 * (np.ptp([self._starts, self._ends]) + self.sizes.max())
        across = np.argsort(self._starts + shift, kind="stable")
        starts, ends = (self._starts + shift)[across], (self._ends + shift)[across]
        wide = starts[1:] - np.maximum.accumulate(ends)[:-1] > WIDEST_SPACE * self.sizes[across[1:]]
        return [np.sort(line) for line in np.split(across, np.flatnonzero(wide) + 1)]

    def parted_by(self, rules: Sequence[Rect]) -> Array:
        """The glyphs that have a rule between them and the one before, as in a tight table."""
        apart = np.flatnonzero(self._gaps > USUAL_SPACE * self.sizes)
        here, before = self.glyphs.centres[[apart, apart - 1]]
        parted = np.zeros(len(self.glyphs), bool)
        for rule in rules:
            across = int(rule.width > rule.height)  # the axis on which it is thin
            middle, start, end = rule.centre[across], rule[1 - across], rule[3 - across]
            between = (here[:, across] < middle) != (before[:, across] < middle)
            parted[apart] |= between & (start < here[:, 1 - across]) & (here[:, 1 - across] < end)
        return parted

    def read(self, lines: Sequence[Array]) -> list[ReadLine]:
        readings = map(self._reading, lines, *self._extents(lines))
        return list(map(ReadLine, self.quads(lines), readings))

    def quads(self, lines: Sequence[Array]) -> Array:
        """Each is as tall as its line's usual glyph, whatever its initials and indices."""
        usual = [line[self.sizes[line].argsort(kind="stable")[len(line) // 2]] for line in lines]
        middles, halves = self._middles[usual], HEIGHT * self.sizes[usual] / 2
        (starts, ends), tops, bottoms = self._extents(lines), middles - halves, middles + halves
        corners = np.array([(starts, tops), (ends, tops), (ends, bottoms), (starts, bottoms)])
        quads: Array = corners.transpose(2, 0, 1) @ np.stack(_axes(self._angles[usual]), axis=1)
        return quads.astype(np.float32)

    def _extents(self, lines: Sequence[Array]) -> tuple[Array, Array]:
        order, firsts = np.concatenate(lines), np.cumsum([0, *map(len, lines[:-1])])
        starts = np.minimum.reduceat(self._starts[order], firsts)
        return starts, np.maximum.reduceat(self._ends[order], firsts)

    def _reading(self, line: Array, start: float, end: float) -> Reading:
        text = "".join(self._spaced[line].tolist()).strip()
        if _runs_from_the_right(text):
            line, text = self._from_the_right(line)
        elif not ACCENTS.keys().isdisjoint(text):
            line, text = self._accented(line)
        elif 3 * text.count(" ") > len(line) > 4:
            text = self._without_tracking(line) or text
        places = ((self._centres[line] - start) / (end - start or 1)).tolist()
        return Reading(text, (1.0,) * len(places), tuple(places))

    def _without_tracking(self, line: Array) -> str | None:
        """PDFium takes the gaps of a word that is spaced out for spaces."""
        gaps, letters = self._gaps[line[1:]] / self.sizes[line[1:]], self.glyphs.letters[line]
        least, usual = np.quantile(gaps, (0.2, 0.5))
        if least < LEAST_TRACKING or usual > USUAL_SPACE or np.char.isalpha(letters).mean() < 0.7:
            return None
        spaces = np.where(np.append(0, gaps) > usual + NARROWEST_SPACE, " ", "")
        return "".join(np.char.add(spaces, letters).tolist())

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
        gaps, marked = gaps / self.sizes[bases[1:]], self.glyphs.before[bases] != ""
        spaces = gaps > np.where(marked[1:] | marked[:-1], NARROWEST_SPACE / 2, USUAL_SPACE)
        for at in np.flatnonzero(spaces)[::-1].tolist():
            clusters.insert(at + 1, [])
        seen = "".join(letters[cluster[0]] if cluster else " " for cluster in clusters)
        ordered = [clusters[at] for at in logical_order(RIGHT_TO_LEFT.sub(ARABIC_LETTER, seen))]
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

    def _accented(self, line: Array) -> tuple[Array, str]:
        """The glyphs that are left, and their text."""
        letters, spaced = (
            self.glyphs.letters,
            dict(zip(line, self._spaced[line].tolist(), strict=True)),
        )
        bases = line[np.char.isalpha(letters[line]) & ~np.isin(letters[line], list(ACCENTS))]
        for accent in line[np.isin(letters[line], list(ACCENTS))]:
            middle = self._centres[accent]
            for base in bases[(self._starts[bases] < middle) & (middle < self._ends[bases])][:1]:
                letter = spaced[base][-1].replace("\u0131", "i") + ACCENTS[letters[accent]]
                if len(whole := unicodedata.normalize("NFC", letter)) == 1:
                    spaced[base] = spaced.get(min(base, accent), " ")[:-1] + whole
                    del spaced[accent]
        return np.array(list(spaced)), "".join(spaced.values()).strip()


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
