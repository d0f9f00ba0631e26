"""Comparing readings: which is better, and whether two are of the same text."""

from difflib import SequenceMatcher

from streamocr.stages.ocr.recognition import Reading

SURE = 0.75
STRAIGHT_LINES = "17AEFHIKLMNTVWXYZilvxy一二三十丨人入工王口"
LONE_STRAIGHT_LINES = 0.995
CARETS = "|_丨lI"  # what a text cursor is read as


def is_text(reading: Reading, min_score: float, *, expected: bool = False) -> bool:
    """Road markings and railings read as one or two strokes, so short text must be surer.

    That is waived where text is `expected`, because it takes the place of other text.
    """
    letters = [character for character in reading.text if character.isalnum()]
    least = min_score if len(letters) > 2 else (1 + min_score) / 2
    if len(letters) == 1 and letters[0] in STRAIGHT_LINES:
        least = max(least, LONE_STRAIGHT_LINES)
    return bool(letters) and reading.score >= (min_score if expected else least)


def quality(reading: Reading) -> float:
    """Sure characters count for a reading and unsure ones against, so a fragment never wins."""
    return (reading.score - SURE) * len(reading.letters)


def similarity(one: Reading, other: Reading) -> float:
    return SequenceMatcher(None, one.letters, other.letters, autojunk=False).ratio()


def sure_differences(one: Reading, other: Reading) -> list[tuple[str, str]]:
    """Where the two differ and the recogniser doubted neither side."""
    matcher = SequenceMatcher(None, one.letters, other.letters, autojunk=False)
    differences = []
    for kind, start, end, other_start, other_end in matcher.get_opcodes():
        old, new = one.letters[start:end], other.letters[other_start:other_end]
        scores = one.scores[start:end] + other.scores[other_start:other_end]
        if kind != "equal" and min(scores) >= SURE:
            differences.append((old, new))
    return differences


def extends(longer: Reading, shorter: Reading) -> bool:
    """As typing does. The last character may have been a caret, or misread beside one."""
    stem = shorter.letters[:-1] if shorter.letters[-1] in CARETS else shorter.letters
    begun = stem[:-1] if len(stem) > 3 else stem
    grown = len(longer.letters) > len(stem) and longer.letters != shorter.letters
    return grown and longer.letters.casefold().startswith(begun.casefold())


def adds_caret(longer: Reading, shorter: Reading) -> bool:
    return longer.letters[:-1] == shorter.letters and longer.letters[-1] in CARETS


def spliced(earlier: Reading, later: Reading) -> Reading | None:
    """Two views of a crawling line as one, joined in the middle of what they share."""
    matcher = SequenceMatcher(None, earlier.text, later.text, autojunk=False)
    start, later_start, size = matcher.find_longest_match()
    if size < min(8, max(0.6 * min(len(earlier.text), len(later.text)), 2)):
        return None
    if later_start > start:  # it crawls to the right
        earlier, later, start, later_start = later, earlier, later_start, start
    head, tail = earlier.text[: start + size // 2], later.text[later_start + size // 2 :]
    kept, added = (len(part.replace(" ", "")) for part in (head, tail))
    return Reading(head + tail, earlier.scores[:kept] + later.scores[len(later.scores) - added :])
