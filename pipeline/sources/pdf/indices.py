"""Small glyphs above or below the line: exponents, indices and the marks of footnotes."""

import re

import numpy as np

from streamocr.stages.shapes.tensors import Array

# In the font size of the glyph that they stand by.
SMALLEST, LARGEST = 0.45, 0.9
LEAST_RISE, MOST_SHIFT = 0.2, 0.7
WIDEST_GAP = 0.5

APART = 1.4  # in their own size
LONGEST = 16  # glyphs
RAISED = str.maketrans("0123456789+-\u2212\u2013=()", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁼⁽⁾")
NUMBER = re.compile(r"^[-+\u2212]?\d+")


def indices(sizes: Array, baselines: Array, gaps: Array) -> list[tuple[slice, Array]]:
    """Each stretch of them, and which of its glyphs are raised."""
    apart = np.maximum(gaps[1:], np.abs(np.diff(baselines))) > APART * sizes[1:]
    changes = np.flatnonzero(apart | (np.abs(np.diff(sizes)) > 0.05 * sizes[1:])) + 1
    starts, stops = np.append(0, changes), np.append(changes, len(sizes))
    found = []
    for start, stop in np.array([starts, stops]).T[stops - starts <= LONGEST].tolist():
        for base, gap in ((start - 1, start), (stop, stop)):
            if 0 <= base < len(sizes) and SMALLEST < sizes[start] / sizes[base] < LARGEST:
                rises = (baselines[base] - baselines[start:stop]) / sizes[base]
                if gaps[gap] < WIDEST_GAP * sizes[base] and np.abs(rises).max() < MOST_SHIFT:
                    found.append((slice(start, stop), rises > LEAST_RISE))
                    break
    return found


def superscript(letters: Array) -> list[str]:
    """Letters have no raised form. Among them, only a number that would join its base is raised."""
    text = "".join(letters.tolist())
    if any(map(str.isalpha, text)):
        return list(NUMBER.sub(lambda it: it[0].translate(RAISED), text))
    return list(text.translate(RAISED))
