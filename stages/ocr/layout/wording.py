"""What the text of a line says about its place in a page."""

import re
from collections.abc import Iterable, Sequence

from streamocr.stages.ocr.recognition import ARABIC_LETTERS
from streamocr.stages.ocr.words import UNSPACED, WORD

HYPHENS = "-\u00ad\u2010"
BULLET = "[•●○◦▪■□◆◇►▶➢✓★·*\u2013-]"
ENUMERATOR = (
    r"[(\[\uff08]?(?:\d{1,3}|[A-Za-z]|[ivx]{2,4}|[一二三四五六七八九十]{1,2})[.)\]\uff09\uff0e、]"
)
MARKER = re.compile(f"{BULLET}|{ENUMERATOR}|[①-⑳]")
ITEM = re.compile(rf"[•●○◦▪■□◆◇►▶➢✓★①-⑳]|(?:{MARKER.pattern})(?: |(?=[{UNSPACED}]))")
SENTENCE_END = re.compile("[.!?:。\uff01\uff1f\uff1a\u061f][\"'\u2019”)\uff09」』]*$")
RIGHT_TO_LEFT = re.compile(f"[\u05d0-\u05ea{ARABIC_LETTERS}]")
_UNSPACED = re.compile(f"[{UNSPACED}]")


def runs_leftwards(texts: Sequence[str]) -> bool:
    return sum(bool(RIGHT_TO_LEFT.search(text)) for text in texts) > len(texts) / 2


def is_wordy(text: str) -> bool:
    """Words rather than figures. A box that has not been read is taken for words."""
    return 2 * sum(map(str.isalpha, text)) >= len(text)


def is_split(text: str) -> bool:
    """Whether the line ends in the middle of a word."""
    return len(text) > 1 and text[-1] in HYPHENS and text[-2].isalpha()


def starts_afresh(text: str) -> bool:
    """With a capital, a figure or a sign, as few lines do in the middle of a sentence."""
    return bool(text) and (text[0].isupper() or not text[0].isalpha())


def breadth(text: str) -> int:
    """In Latin letters, of which a Chinese character takes two."""
    return len(text) if text.isascii() else len(text) + len(_UNSPACED.findall(text))


def word_count(text: str) -> int:
    return len(WORD.findall(text))


def first_word(text: str) -> str:
    return match[0] if (match := WORD.search(text)) else ""


def unwrapped(lines: Iterable[str]) -> str:
    """The lines as one, with the words that were split between them whole again."""
    parts: list[str] = []
    for line in filter(None, lines):
        if parts:
            parts[-1] = _leading_to(parts[-1], line)
        parts.append(line)
    return "".join(parts)


def _leading_to(line: str, following: str) -> str:
    if is_split(line):
        stem = line[:-1].rpartition(" ")[2]
        # "four-year-old", "anti-Stokes" and an address have hyphens of their own.
        same_case = following[0].islower() or (stem.isupper() and following[:2].isupper())
        compound = re.search("[-/@]", stem) or not same_case
        return line if compound and line[-1] != "\u00ad" else line[:-1]
    tight = _UNSPACED.match(line[-1]) or _UNSPACED.match(following) or re.search(r"\d-$", line[-2:])
    return line if tight else f"{line} "
