"""Putting what the recogniser sees in the place of a line's unknown glyphs."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from statistics import fmean
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from streamocr.pipeline.sources.pdf.own_text import UNKNOWN
from streamocr.stages.ocr.recognition import Reading

LEAST_SCORE = 0.8


class Letter(NamedTuple):
    text: str
    """With the space before it, if there is one."""
    score: float
    place: float


def filled(own: Reading, seen: Reading) -> Reading:
    """What the recogniser misses or doubts stays unknown, with a score of 0."""
    letters, others, found = _letters(own), _letters(seen), defaultdict[int, list[Letter]](list)
    for ours, theirs in _differences(own.letters, seen.letters):
        for other in others[theirs] if ours else ():
            found[min(ours, key=lambda at: abs(own.places[at] - other.place))].append(other)
    whole: list[Letter] = []
    for is_unknown, group in groupby(range(len(letters)), lambda at: UNKNOWN in letters[at].text):
        stretch = list(group)
        given, read = [letters[at] for at in stretch], [it for at in stretch for it in found[at]]
        if is_unknown and read and fmean(it.score for it in read) >= LEAST_SCORE:
            first = given[0].text.replace(UNKNOWN, read[0].text.strip())
            given = [read[0]._replace(text=first), *read[1:]]
        whole += given
    texts, scores, places = zip(*whole, strict=True)
    return Reading("".join(texts), scores, places)


def _letters(reading: Reading) -> list[Letter]:
    return list(map(Letter, re.findall(" *[^ ]", reading.text), reading.scores, reading.places))


def _differences(own: str, seen: str) -> Iterator[tuple[range, slice]]:
    ours = theirs = 0
    for same in Levenshtein.opcodes(own, seen).as_matching_blocks():
        yield range(ours, same.a), slice(theirs, same.b)
        ours, theirs = same.a + same.size, same.b + same.size
