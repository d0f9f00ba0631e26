"""Signs that a line is in a script which the recogniser cannot read."""

import re
from collections.abc import Callable, Collection, Sequence
from enum import IntEnum
from itertools import compress

from streamocr.stages.ocr.lettering import Lettering, has_room, unaccounted
from streamocr.stages.shapes.tensors import Array

SURE = 0.9
POOR = 0.8  # clean print in a known script scores far more
LIKELY = 0.93
FEWEST_LETTERS = 0.6  # in one height; even square Chinese ones are more
# Lengths are in heights of the line.
SHORTEST_SKIPPED, SHORTEST_INSET, SHORTEST_GARBLED = 1.8, 2.5, 2.0
MUCH, MOSTLY = 0.4, 0.5
SOFT, CRISP = 0.2, 0.3  # sharpness; blur in a known script gives doubtful characters, not blanks

# The default recogniser has Greek for formulas, without its accents, and Vietnamese without most
# of its tones. It drops or replaces those letters, and is sure of the rest.
GREEK = re.compile("[\u0391-\u03c9]")
VIETNAMESE_VOWELS = "aeiouyàáâãèéêìíòóôõùúýăĩũơư"
VIETNAMESE_SYLLABLE = re.compile(
    f"(ngh?|[cgknpt]h|tr|[b-dđghk-npq-tvx])?[{VIETNAMESE_VOWELS}]{{0,3}}(ng|[cn]h|[cmnpt])?"
)
WORD = re.compile(r"[^\W\d_]+")


class Sign(IntEnum):
    NONE = 0
    DOUBTFUL = 1
    """It means nothing, except among lines with stronger signs."""
    GARBLED = 2
    """Crisp lettering, read badly. So is a signature or a logo."""
    INSET = 3
    """The line is read well, apart from words in another script."""
    FOREIGN = 4


def sign_in_words(text: str, alphabet: Collection[str]) -> Sign:
    """For the scripts of which `alphabet` has only a part."""
    words = WORD.findall(text.lower())
    greek = Sign.NONE if "ά" in alphabet else _greek(words)
    return max(greek, Sign.NONE if "ế" in alphabet else _vietnamese(words))


def _greek(words: Sequence[str]) -> Sign:
    """Formulas and units have a letter or two in a word."""
    counts = [(len(word), len(set(GREEK.findall(word)))) for word in words]
    if any(letters >= 5 and greek >= 3 for letters, greek in counts):
        return Sign.FOREIGN
    return Sign.DOUBTFUL if any(letters > 1 and greek for letters, greek in counts) else Sign.NONE


def _vietnamese(words: Sequence[str]) -> Sign:
    """Each of its words is one syllable, of a fixed pattern."""
    syllables = list(filter(VIETNAMESE_SYLLABLE.fullmatch, words))
    marked = [word for word in syllables if not word.isascii()]
    bare = [it for it in syllables if len(it) > 1 and set(it).isdisjoint(VIETNAMESE_VOWELS)]
    if not (marked or bare) or len(syllables) < MOSTLY * len(words):
        return Sign.NONE
    own = any(letter in word for word in marked for letter in "đơư")
    broken = len(marked) > 1 and any(len(it) > 2 for it in bare)  # two letters may be a unit
    many = len(syllables) >= 0.75 * len(words) and len(words) > 1
    return Sign.FOREIGN if many and (own or broken) else Sign.DOUBTFUL


def sign_in_pixels(
    pixels: Callable[[], Array], aspect: float, scores: Sequence[float], places: Sequence[float]
) -> Sign:
    """`pixels` gives the straightened line. It is called only if there is reason to look."""

    def away_from(read: Sequence[float]) -> Lettering:
        return unaccounted(pixels(), aspect, read) if has_room(aspect, read) else Lettering()

    score, skipped = sum(scores) / max(len(scores), 1), away_from(places)
    if skipped.share >= MUCH and skipped.length >= SHORTEST_SKIPPED and skipped.sharpness >= SOFT:
        return Sign.FOREIGN if skipped.sharpness >= CRISP else Sign.GARBLED
    if skipped.length >= SHORTEST_INSET and skipped.sharpness >= CRISP:
        return Sign.INSET if min(scores, default=0) >= POOR else Sign.GARBLED
    if score < POOR:
        unsure = away_from(list(compress(places, (it >= SURE for it in scores))))
        if (
            unsure.sharpness >= CRISP
            and unsure.share >= MOSTLY
            and unsure.length >= SHORTEST_GARBLED
        ):
            return Sign.GARBLED
    sparse = len(scores) < FEWEST_LETTERS * aspect
    return Sign.DOUBTFUL if skipped.length or sparse or score < LIKELY else Sign.NONE
