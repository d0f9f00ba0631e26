"""From a PDF's characters to lines with boxes, as the recogniser would give them."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from streamocr.pipeline.sources.pdf.glyphs import GUESSED_SPACE, Glyphs, Run
from streamocr.pipeline.sources.pdf.indices import indices, superscript
from streamocr.pipeline.sources.pdf.own_text import UNKNOWN
from streamocr.pipeline.sources.pdf.spacing import NARROWEST_SPACE, WIDEST_SPACE, stretched
from streamocr.pipeline.sources.pdf.spelling import Habits, Row, habits_of, speller_for
from streamocr.stages.ocr.geometry import Rect
from streamocr.stages.ocr.orientation import ReadLine
from streamocr.stages.ocr.recognition import Reading
from streamocr.stages.shapes.tensors import Array

# In font sizes.
HEIGHT = 1.15
MIDDLE = 0.33  # above the baseline
SAME_ROW = 0.6
TOUCHING = 0.1
HANGING = 0.3  # the middle of TeX's large brackets and roots is further under their baseline

FIRST_SQUARE = "\u2e80"  # from here on come the scripts that are also set in columns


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
        baselines, inked = np.vecdot(origins, across), np.vecdot(glyphs.ink_centres, across)
        hangs = inked - baselines > HANGING * self.sizes
        level = np.where(hangs, inked, baselines - MIDDLE * self.sizes)
        self._middles = np.where(in_column, np.vecdot(centres, across), level)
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
        typed = glyphs.before == " "
        self._spaces = np.where(apart | typed | (glyphs.before == GUESSED_SPACE), " ", "")
        self._letters, new_row = glyphs.letters.copy(), self._new_row()
        for part, raised in indices(self.sizes, self._middles + MIDDLE * self.sizes, self._gaps):
            self._letters[part][raised] = superscript(glyphs.letters[part][raised])
            if self._gaps[part.start] < TOUCHING * self.sizes[part.start]:  # so not a fraction
                new_row[part][1:] = False  # one may stand over another
        self._spaced = np.char.add(self._spaces, self._letters)
        self._rows = np.cumsum(new_row)
        self._stretched = stretched(glyphs, self._rows, self._gaps, self._ends, self.sizes)

    @cached_property
    def _habits(self) -> Habits:
        return habits_of(self.glyphs)

    def lines(self, rules: Sequence[Rect] = ()) -> list[Array]:
        """The glyphs of each. A line ends at a wide gap, and at a rule."""
        rows = self._rows + np.cumsum(self._parted_by(rules))
        # All rows end to end, each from the left: Arabic and Hebrew come in another order.
        shift = rows * 2 * (np.ptp([self._starts, self._ends]) + self.sizes.max())
        across = np.argsort(self._starts + shift, kind="stable")
        starts, ends = (self._starts + shift)[across], (self._ends + shift)[across]
        wide = starts[1:] - np.maximum.accumulate(ends)[:-1] > WIDEST_SPACE * self.sizes[across[1:]]
        wide &= ~self._stretched[across[1:]] | (np.diff(rows[across]) != 0)
        return [np.sort(line) for line in np.split(across, np.flatnonzero(wide) + 1)]

    def _parted_by(self, rules: Sequence[Rect]) -> Array:
        """The glyphs that have a rule between them and the one before, as in a tight table."""
        apart = np.flatnonzero(self._gaps > NARROWEST_SPACE * self.sizes)
        here, before = self.glyphs.centres[[apart, apart - 1]]
        parted = np.zeros(len(self.glyphs), bool)
        for rule in rules:
            across = int(rule.width > rule.height)  # the axis on which it is thin
            middle, start, end = rule.centre[across], rule[1 - across], rule[3 - across]
            between = (here[:, across] < middle) != (before[:, across] < middle)
            beside = (start < here[:, 1 - across]) & (here[:, 1 - across] < end)
            parted[apart] |= between & beside & (end - start > HEIGHT * self.sizes[apart])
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
        if speller := speller_for(text):
            edges = np.array([self._starts[line], self._ends[line]]) / np.median(self.sizes[line])
            typed = self.glyphs.before[line] == " "
            row = Row(self._letters[line], self._spaces[line], typed, *edges)
            kept, text = speller(row, self._habits)
            line = line[kept]
        places = ((self._centres[line] - start) / (end - start or 1)).tolist()
        scores = (1.0,) * len(places)
        if UNKNOWN in text:
            scores = tuple(float(it != UNKNOWN) for it in text if it != " ")
        return Reading(text, scores, tuple(places))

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


def _axes(angles: Array) -> tuple[Array, Array]:
    """Unit vectors along the text and down across it."""
    cos, sin = np.cos(angles), np.sin(angles)
    return np.array([cos, sin]).T, np.array([-sin, cos]).T
