"""Reading some of a page again in other boxes, and keeping the result only if it is better."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import LCSseq

from streamocr.stages.ocr.geometry import Quad
from streamocr.stages.ocr.orientation import ReadLine
from streamocr.stages.ocr.scripts import Sign
from streamocr.stages.shapes.tensors import Array

SURE = 0.9
VERY_SURE = 0.97  # for text of which the detector saw nothing
SIGNED = re.compile(r"(?<!-)-\.?\d")
SHAPES = frozenset("loO一丨口")  # what a stray stroke or ring is read as


class Revision(NamedTuple):
    """Boxes that are to take the place of the lines under them."""

    quads: list[Quad]
    spare: int = 0
    """How many of those lines' characters may go."""
    initial: bool = False
    """Whether the first box must hold one letter."""
    uncut: bool = False
    """Whether the lines under it are its own parts."""


def revised(
    found: Sequence[ReadLine], revisions: Sequence[Revision], again: Sequence[list[ReadLine]]
) -> list[ReadLine]:
    """`again` has the readings of each revision's quads."""
    lines = list(found)
    centres = np.reshape([line.quad for line in lines], (-1, 4, 2)).mean(axis=1)
    for revision, new in zip(revisions, again, strict=True):
        under = [at for line in new for at in _under(line.quad, centres)]
        if _is_better(revision, new, [lines[at] for at in dict.fromkeys(under)]):
            lines = [line for at, line in enumerate(lines) if at not in under] + new
            centres = np.vstack(
                [np.delete(centres, under, axis=0), *(it.quad.mean(0) for it in new)]
            )
    return lines


def _under(quad: Quad, points: Array) -> list[int]:
    """The points that are in the quad, in the direction of its text."""
    sides = quad[[1, 3]] - quad[0]
    along, down = ((points - quad[0]) @ sides.T / (sides**2).sum(axis=1)).T
    inside = np.flatnonzero((np.abs(along - 0.5) < 0.5) & (np.abs(down - 0.5) < 0.5))
    return list(inside[along[inside].argsort()].tolist())


def _is_better(revision: Revision, new: Sequence[ReadLine], old: Sequence[ReadLine]) -> bool:
    """It must be sure, and keep the characters that were sure before."""
    text, before = "".join(line.reading.letters for line in new), _sure_letters(old)
    if any(line.reading.sign in (Sign.FOREIGN, Sign.INSET) for line in old):
        return False
    if revision.uncut:
        return _lacks_something("".join(line.reading.letters for line in old), new)
    if min(line.reading.score for line in new) < (SURE if before else VERY_SURE):
        return False
    if revision.initial and not (len(letter := new[0].reading.text) == 1 and letter.isalpha()):
        return False
    if not before and not revision.initial:
        return any(map(str.isalnum, text)) and text not in SHAPES
    changed = revision.initial or len(text) != sum(len(line.reading.letters) for line in old)
    return changed and len(before) - LCSseq.similarity(before, text) <= revision.spare


def _lacks_something(parts: str, whole: Sequence[ReadLine]) -> bool:
    """A minus sign counts however doubtful it is."""
    letters = "".join(filter(str.isalnum, _sure_letters(whole)))
    signs = SIGNED.findall(whole[0].reading.letters)
    return LCSseq.similarity(letters, parts) < len(letters) or not all(it in parts for it in signs)


def _sure_letters(lines: Sequence[ReadLine]) -> str:
    readings = (line.reading for line in lines)
    scored = (pair for it in readings for pair in zip(it.letters, it.scores, strict=True))
    return "".join(letter for letter, score in scored if score >= SURE)
