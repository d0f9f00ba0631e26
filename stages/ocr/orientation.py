"""Which way up a line is, decided by how well it reads. The first guess wins a tie."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamocr.stages.ocr.geometry import Quad, aspect, length, thickness, turned
from streamocr.stages.ocr.recognition import Reading

TALL = 1.5
DOUBTFUL = 0.8
MARGIN = 0.15
FEWEST_LETTERS = 0.75  # for each thickness of length; square Chinese ones give about 1.3


class ReadLine(NamedTuple):
    quad: Quad
    reading: Reading

    @property
    def fit(self) -> float:
        """The score, less so if a few letters are all that was made of a long line."""
        expected = FEWEST_LETTERS * aspect(self.quad)
        return self.reading.score * min(len(self.reading.letters) / expected, 1)


class Retry(NamedTuple):
    """Line number `line` read as `quad` wins if it fits `margin` better, and scores at `least`."""

    line: int
    quad: Quad
    margin: float
    least: float = DOUBTFUL


def likeliest(quad: Quad) -> Quad:
    """Tall boxes run downwards, as vertical Chinese and Japanese do."""
    return turned(quad, 1) if thickness(quad) >= TALL * length(quad) else quad


def doubted_alone(found: Sequence[ReadLine]) -> list[Retry]:
    retries = []
    for line, (quad, reading) in enumerate(found):
        if found[line].fit < DOUBTFUL and length(quad) >= TALL * thickness(quad):
            retries.append(Retry(line, turned(quad, 2), MARGIN))
        # One character is upright, if it is anything.
        if _heading(quad) == 1 and len(reading.letters) <= 1:
            retries.append(Retry(line, _roomy(turned(quad, 3)), -1, least=0.3))
    return retries


def doubted_by_page(found: Sequence[ReadLine]) -> list[Retry]:
    """On a turned page, short lines such as "961" read well either way, and follow the rest."""
    headings = [_heading(quad) for quad, _ in found]
    weights = [len(reading.letters) * (reading.score >= DOUBTFUL) for _, reading in found]
    votes = np.bincount(np.array(headings, int), weights, minlength=4)
    page = int(votes.argmax())
    if page == 0 or votes[page] <= votes.sum() / 2:
        return []
    return [
        Retry(line, turned(found[line].quad, page - heading), -MARGIN / 2)
        for line, heading in enumerate(headings)
        if heading != page
    ]


def settled(
    found: Sequence[ReadLine], retries: Sequence[Retry], again: Sequence[ReadLine]
) -> list[ReadLine]:
    best = list(found)
    for retry, other in zip(retries, again, strict=True):
        if other.reading.score >= retry.least and other.fit >= best[retry.line].fit + retry.margin:
            best[retry.line] = other
    return best


def _roomy(quad: Quad) -> Quad:
    """A narrow character such as 1 reads well only with some space either side."""
    spare = (quad[1] - quad[0]) * max(0.75 * thickness(quad) / max(length(quad), 1) - 1, 0) / 2
    wider: Quad = quad + np.array([-spare, spare, spare, -spare])
    return wider


def _heading(quad: Quad) -> int:
    """Quarter turns clockwise from upright."""
    x, y = quad[1] - quad[0]
    return (0 if x > 0 else 2) if abs(x) >= abs(y) else (1 if y > 0 else 3)
