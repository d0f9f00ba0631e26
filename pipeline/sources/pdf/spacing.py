"""Gaps that are wide and yet part no columns: in justified lines, and in spaced-out words."""

import numpy as np

from streamocr.pipeline.sources.pdf.glyphs import Glyphs
from streamocr.stages.shapes.tensors import Array

# In font sizes.
NARROWEST_SPACE = 0.15
USUAL_SPACE = 0.24
WIDEST_SPACE = 0.95
LEAST_TRACKING = 0.06
EVEN = 0.12  # kerning and rounding move a glyph by less
FLUSH = 0.3


def stretched(glyphs: Glyphs, rows: Array, gaps: Array, ends: Array, sizes: Array) -> Array:
    """The glyphs of rows whose wide gaps are all word spaces.

    Each has its row's number, the gap before it, and where it ends along the row.
    """
    firsts = np.flatnonzero(np.diff(rows, prepend=-1))
    gaps = gaps / sizes
    gaps[firsts] = 0
    wide, typed = gaps > WIDEST_SPACE, glyphs.before == " "
    spaced = (gaps > LEAST_TRACKING) & np.char.isalpha(glyphs.letters)  # not a leader's dots
    counts = (np.add.reduceat(it, firsts) for it in (wide, wide & ~typed, spaced))
    (wides, bare, loose), lengths = counts, np.diff(firsts, append=len(rows))
    is_justified = (bare == 0) & _in_prose(firsts, wides == 0, typed & (gaps > 0), ends, sizes)
    is_loose, whole = 2 * loose > lengths, np.zeros(len(rows), bool)
    for row in np.flatnonzero((wides > 0) & (is_justified | is_loose)).tolist():
        part = slice(firsts[row], firsts[row] + lengths[row])
        own, is_space = gaps[part][1:], (typed | wide)[part][1:]
        is_tracked = is_loose[row] and own.max() < WIDEST_SPACE + 2 * tracking(own[~is_space])
        whole[part] = np.ptp(own[is_space]) < EVEN and (is_justified[row] or is_tracked)
    return whole


def _in_prose(firsts: Array, is_whole: Array, spaces: Array, ends: Array, sizes: Array) -> Array:
    """A table's gaps may be even too, but its rows do not end where a line of prose does."""
    margins = np.maximum.reduceat(ends, firsts)
    blocks = np.cumsum(np.abs(np.diff(margins, prepend=0)) > FLUSH * sizes[firsts])
    return np.isin(blocks, blocks[is_whole & np.logical_or.reduceat(spaces, firsts)])


def tracking(gaps: Array) -> float:
    """The even gap between the letters of words that are spaced out, or 0."""
    if len(gaps) < 3:
        return 0
    least, usual, most = np.quantile(gaps, (0.2, 0.5, 0.6))  # the rest may be between words
    return float(usual) if least > LEAST_TRACKING and most - least < EVEN else 0
