"""Signs that a line is in a script which the recogniser cannot read."""

import re
from collections.abc import Callable, Collection, Sequence
from enum import IntEnum

from streamocr.stages.ocr.lettering import Lettering, has_room, unaccounted
from streamocr.stages.shapes.tensors import Array

POOR, SURE, USUAL = 0.8, 0.9, 0.93  # scores; clean print in a known script has more
SPARSE = 0.4  # characters in one height; even square Chinese ones are twice as many
# The least of each kind. Blur in a known script gives doubtful characters more often than blanks.
SKIPPED = Lettering(length=2.0, share=0.4, sharpness=0.3)
SKIPPED_BLURRED = SKIPPED._replace(sharpness=0.2)
SKIPPED_WORDS = Lettering(length=2.5, share=0.0, sharpness=0.3)
MISREAD = Lettering(length=2.0, share=0.5, sharpness=0.3)

# The default recogniser has Greek for formulas, without its accents, and Vietnamese without most
# of its tones. It drops or replaces those letters, and is sure of the rest.
WORD = re.compile(r"[^\W\d_]+")
GREEK = re.compile("[\u0391-\u03c9]")
GREEK_SHARE = 0.3  # of the letters; many of the others are read as Latin ones
FORMULA = re.compile("[=<>≈≤≥∫∑√]|sin|cos")
VOWELS = "aeiouyàáâãèéêìíòóôõùúýăĩũơư"
ONSET, CODA = "(ngh?|[cgknpt]h|tr|[b-dđghk-npq-tvx])", "(ng|[cn]h|[cmnpt])"
SYLLABLE = re.compile(f"{ONSET}?[{VOWELS}]{{0,3}}{CODA}?")
OWN_LETTER = re.compile("[đơư]")
OWN_SPELLING = re.compile("^(ng|nh|kh)|(ng|nh)$")
NO_VOWEL = re.compile(f"(?!.m$|[cp]t$){ONSET}{CODA}|ngh?|[knt]h|tr")  # but not "km" or "pt"


class Sign(IntEnum):
    NONE = 0
    DOUBTFUL = 1
    """It means nothing, except near lines with stronger signs."""
    GARBLED = 2
    """It means something if much of the text has it. A signature or a logo has it too."""
    INSET = 3
    """The line is read well, apart from words in another script."""
    FOREIGN = 4


def sign_in_pixels(
    pixels: Callable[[], Array], aspect: float, scores: Sequence[float], places: Sequence[float]
) -> Sign:
    """`pixels` gives the straightened line. It is called only if there is reason to look."""

    def away_from(read: Sequence[float]) -> Lettering:
        return unaccounted(pixels(), aspect, read) if has_room(aspect, read) else Lettering()

    score, skipped = sum(scores) / max(len(scores), 1), away_from(places)
    if skipped.reaches(SKIPPED):
        return Sign.FOREIGN
    if skipped.reaches(SKIPPED_WORDS):
        if score < USUAL:
            return Sign.GARBLED
        return Sign.INSET if min(scores) >= POOR else Sign.FOREIGN
    sure = [place for place, its in zip(places, scores, strict=True) if its >= SURE]
    if skipped.reaches(SKIPPED_BLURRED) or (score < POOR and away_from(sure).reaches(MISREAD)):
        return Sign.GARBLED
    doubtful = skipped.length or score < USUAL or len(scores) < SPARSE * aspect
    return Sign.DOUBTFUL if doubtful else Sign.NONE


def sign_in_words(text: str, alphabet: Collection[str]) -> Sign:
    """For the scripts of which `alphabet` has only a part."""
    words = WORD.findall(text.lower())
    greek = Sign.NONE if "ά" in alphabet or FORMULA.search(text) else _greek(words)
    return max(greek, Sign.NONE if "ế" in alphabet else _vietnamese(words))


def _greek(words: Sequence[str]) -> Sign:
    """Formulas and units have a few Greek letters among Latin ones, or in short words."""
    words = [word for word in words if len(word) > 2]
    share = len(GREEK.findall("".join(words))) / max(len("".join(words)), 1)
    if share < GREEK_SHARE:
        return Sign.NONE
    most = max((len(set(GREEK.findall(word))) for word in words if len(word) > 4), default=0)
    return Sign.FOREIGN if most > 2 else Sign.GARBLED if most > 1 else Sign.DOUBTFUL


def _vietnamese(words: Sequence[str]) -> Sign:
    """Each word is one syllable. So are many in Portuguese, so it takes clues too."""
    syllables = list(filter(SYLLABLE.fullmatch, words))
    if len(words) < 2 or len(syllables) < len(words) * 2 / 3:
        return Sign.NONE
    marked = [word for word in syllables if not word.isascii()]
    clues = sum(3 if OWN_LETTER.search(it) else bool(OWN_SPELLING.search(it)) for it in marked)
    bare = list(filter(NO_VOWEL.fullmatch, syllables))
    if not clues and all(len(word) < 3 for word in bare):  # any language abbreviates so
        return Sign.DOUBTFUL if len(marked) + len(bare) > 1 else Sign.NONE
    clues += len(bare)
    if not marked:
        return Sign.DOUBTFUL if clues > 1 else Sign.NONE
    if clues > 1 or (clues and len(marked) > 1):
        return Sign.FOREIGN if clues > 2 else Sign.GARBLED
    return Sign.DOUBTFUL if clues or len(marked) > 1 else Sign.NONE
