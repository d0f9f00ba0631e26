"""The text of a PDF's line where it is not just its glyphs in PDFium's order."""

import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from streamocr.pipeline.sources.pdf.glyphs import Glyphs
from streamocr.pipeline.sources.pdf.spacing import (
    LEAST_TRACKING,
    NARROWEST_SPACE,
    USUAL_SPACE,
    tracking,
)
from streamocr.stages.ocr.recognition import logical_order
from streamocr.stages.shapes.tensors import Array

SCRIPTS = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"  # that run from the right
RIGHT_TO_LEFT = re.compile(rf"(?=[^\W\d])[{SCRIPTS}]")
OTHER_LETTER = rf"[^\W\d{SCRIPTS}]"
# Up to the next other letter. It takes in a bracket whose partner is inside it.
PHRASE = re.compile(
    rf"(?:[()](?=[{SCRIPTS} ]+[()] ?[{SCRIPTS}]))?"
    rf"[{SCRIPTS}](?:(?:(?!{OTHER_LETTER}).)*[{SCRIPTS}])?"
)
LABEL = re.compile(rf"[^{SCRIPTS}]*{OTHER_LETTER}: ?[{SCRIPTS}]")
ARABIC_LETTER = "\u0628"  # stands in for any letter that runs from the right
TWINS = str.maketrans("()[]", ")(][")
ACCENTS = dict(
    zip(
        "`\xb4\u02c6\u02dc\xaf\u02d8\u02d9\xa8\u02da\u02dd\u02c7\xb8\u02db",
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)


class Row(NamedTuple):
    """One line's glyphs. Their edges are in font sizes."""

    letters: Array
    spaces: Array
    """The space before each, or an empty string."""
    typed: Array
    """Whether the file has that space, which is otherwise a guess."""
    starts: Array
    ends: Array

    @property
    def centres(self) -> Array:
        return np.asarray((self.starts + self.ends) / 2)


class Habits(NamedTuple):
    """Of the whole page, for what one line leaves open."""

    types_spaces: bool
    from_the_right: bool


def habits_of(glyphs: Glyphs) -> Habits:
    initials = "".join(glyphs.letters[glyphs.before != ""].tolist())
    return Habits(bool((glyphs.before == " ").any()), _mostly_from_the_right(initials))


Spelling: TypeAlias = tuple[list[int], str]
"""A text, after the glyph that each of its letters comes from."""


def speller_for(text: str) -> Callable[[Row, Habits], Spelling] | None:
    if RIGHT_TO_LEFT.search(text):
        return _in_both_directions
    if not ACCENTS.keys().isdisjoint(text):
        return _with_accents
    return _without_tracking if 4 * text.count(" ") > len(text) > 5 else None


def _without_tracking(row: Row, page: Habits) -> Spelling:
    """PDFium takes the gaps of a word that is spaced out for spaces."""
    gaps, spaces = row.starts[1:] - row.ends[:-1], row.spaces
    least, usual = np.quantile(gaps, (0.2, 0.5))
    is_slight = least > LEAST_TRACKING and usual < USUAL_SPACE
    is_wide = page.types_spaces and row.typed.mean() < 0.4 and tracking(gaps[~row.typed[1:]])
    if (is_slight or is_wide) and np.char.isalpha(row.letters).mean() > 0.7:
        spaces = np.where(np.append(0, gaps) > usual + NARROWEST_SPACE, " ", "")
    return list(range(len(spaces))), "".join(np.char.add(spaces, row.letters).tolist()).strip()


def _with_accents(row: Row, _: Habits) -> Spelling:
    """TeX draws an accent as a character of its own, over its letter."""
    letters, spaces = dict(enumerate(row.letters.tolist())), row.spaces.tolist()
    is_accent = np.isin(row.letters, list(ACCENTS))
    is_base = np.char.isalpha(row.letters) & ~is_accent
    for accent in np.flatnonzero(is_accent).tolist():
        under = is_base & (row.starts < row.centres[accent]) & (row.centres[accent] < row.ends)
        for base in np.flatnonzero(under)[:1].tolist():
            parts = letters[base].replace("\u0131", "i") + ACCENTS[letters[accent]]
            if len(whole := unicodedata.normalize("NFC", parts)) == 1:
                letters[base], spaces[base] = whole, spaces[min(base, accent)]
                del letters[accent]
    return list(letters), "".join(spaces[at] + letter for at, letter in letters.items()).strip()


def _mostly_from_the_right(initials: str) -> bool:
    return 0 < sum(map(str.isalpha, initials)) <= 2 * len(RIGHT_TO_LEFT.findall(initials))


def _runs_from_the_right(seen: str, page: Habits) -> bool:
    """Its base direction. Only a line from the left has a colon on the right of its label."""
    words = [word for it in seen.split() if (word := "".join(filter(str.isalpha, it)))]
    if page.from_the_right and words and RIGHT_TO_LEFT.match(words[-1][-1]):
        return True
    return _mostly_from_the_right("".join(word[0] for word in words)) and not LABEL.match(seen)


def _in_both_directions(row: Row, page: Habits) -> Spelling:
    """PDFium's order is wrong where directions meet, so it is worked out afresh."""
    letters, clusters = row.letters.tolist(), _clusters(row)
    texts = ["".join(letters[at] for at in cluster) or " " for cluster in clusters]
    seen = "".join(text[0] for text in texts)
    phrases = [it.span() for it in PHRASE.finditer(seen)]
    for start, end in [(0, len(seen))] if _runs_from_the_right(seen, page) else phrases:
        order = [
            start + at for at in logical_order(RIGHT_TO_LEFT.sub(ARABIC_LETTER, seen[start:end]))
        ]
        text = _with_brackets_right("".join(texts[at] for at in order))
        clusters[start:end] = [clusters[at] for at in order]
        texts[start:end] = [text, *[""] * (end - start - 1)]
    return [at for cluster in clusters for at in cluster], "".join(texts)


def _clusters(row: Row) -> list[list[int]]:
    """From the left, each letter with its vowel marks. A space is an empty one."""
    is_mark = np.array([unicodedata.category(it) == "Mn" for it in row.letters])
    bases = np.flatnonzero(~is_mark)[::-1]  # the letters of a ligature share its place
    bases = bases[np.argsort(row.centres[bases], kind="stable")]
    clusters = [[base] for base in bases.tolist()]
    for mark in np.flatnonzero(is_mark).tolist():
        clusters[np.abs(row.centres[bases] - row.centres[mark]).argmin()].append(mark)
    gaps = row.starts[bases[1:]] - np.maximum.accumulate(row.ends[bases])[:-1]
    spaced = row.spaces[bases] != ""
    least = np.where(spaced[1:] | spaced[:-1], NARROWEST_SPACE, USUAL_SPACE)
    for at in np.flatnonzero(gaps > least)[::-1].tolist():
        clusters.insert(at + 1, [])
    return clusters


def _with_brackets_right(text: str) -> str:
    """Some files name a bracket by its look, and others by its sense. Its place tells which."""
    opened = re.sub(r"(?<!\S)[)\]](?=\w)", lambda it: it[0].translate(TWINS), text)
    return re.sub(r"(?<=\S)[(\[](?!\w)", lambda it: it[0].translate(TWINS), opened)
