"""A line's text as a vote of its readings, character by character."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from rapidfuzz.distance import Hamming, Levenshtein

from streamocr.pipeline.video.thresholds import SURE
from streamocr.stages.ocr.geometry import Quad, Rect, aspect, thickness
from streamocr.stages.ocr.orientation import ReadLine
from streamocr.stages.ocr.recognition import Reading

WIDE_GAP = 1.4  # heights from one character's middle to the next
MOST_LEAD = 8.0  # readings; enough contrary ones can always turn a vote
CARETS = "|_丨lI"  # what a text cursor is read as


class Letter(NamedTuple):
    """One character, and by how many readings each choice about it leads."""

    char: str
    score: float
    place: float
    """Along the line's box, from 0 to 1, or beyond if it has scrolled away."""
    lead: float
    space: float
    """For a space before it."""
    joined: float
    """For no other character before it."""
    last: float
    """For none after it, if it ends the line."""


Letters = Sequence[Letter]


class Edit(NamedTuple):
    old: Letters
    new: Letters
    at_end: bool
    """It only lengthens or shortens the line."""
    places: tuple[float, float]

    @property
    def is_caret(self) -> bool:
        chars = chars_of([*self.old, *self.new])
        return self.at_end and len(chars) == 1 and chars in CARETS and self.places[0] > 0.5


def letters_of(reading: Reading, weight: float = 1.0) -> list[Letter]:
    """A doubtful reading counts for little."""
    weight, count = weight * reading.score**4, len(reading.letters)
    places = reading.places or [(at + 0.5) / count for at in range(count)]
    spaces = [
        2 if at == 0 < n else -1
        for n, word in enumerate(reading.text.split())
        for at in range(len(word))
    ]
    each = zip(reading.letters, reading.scores, places, spaces, strict=True)
    return [
        Letter(c, score, at, weight * score**2, weight * space, weight, weight)
        for c, score, at, space in each
    ]


def letters_in(line: ReadLine, screen: Rect, usual_height: float = math.inf) -> list[Letter]:
    """A larger view counts for more, and a character at the picture's side for little."""
    quad, height = line.quad, thickness(line.quad)
    letters = letters_of(line.reading, min(max(height / usual_height, 1), 2))
    for index, (before, letter) in enumerate(pairwise(letters), 1):
        if abs(letter.place - before.place) * aspect(quad) > WIDE_GAP:
            letters[index] = letter._replace(space=abs(letter.space))  # the recogniser can miss it
    return _discounted(letters, quad, screen.grown(-0.6 * height, 0))


def in_motion(letters: Letters, quad: Quad, screen: Rect) -> list[Letter]:
    """A moving line that touches the top or the bottom is cut. A camera's clock there is not."""
    return _discounted(letters, quad, screen.grown(screen.width, -0.5 * thickness(quad) - 1))


def _discounted(letters: Letters, quad: Quad, inner: Rect) -> list[Letter]:
    (left, top), (across, down) = ((quad[0] + quad[3]) / 2).tolist(), (quad[1] - quad[0]).tolist()

    def weighed(letter: Letter) -> Letter:
        x, y = left + across * letter.place, top + down * letter.place
        if inner.left < x < inner.right and inner.top < y < inner.bottom:
            return letter
        return letter._replace(
            lead=letter.lead / 10, joined=letter.joined / 10, last=letter.last / 10
        )

    return list(map(weighed, letters))


def chars_of(letters: Letters) -> str:
    return "".join(letter.char for letter in letters)


def reading_of(letters: Letters) -> Reading:
    text = "".join(" " * (letter.space > 0) + letter.char for letter in letters).strip()
    return Reading(text, tuple(it.score for it in letters), tuple(it.place for it in letters))


def similarity(one: Letters, other: Letters) -> float:
    """The share of the shorter that is in the longer."""
    texts = chars_of(one).casefold(), chars_of(other).casefold()
    same = sum(block.size for block in Levenshtein.opcodes(*texts).as_matching_blocks())
    return same / max(min(map(len, texts)), 1)


def aligned(old: Letters, new: Letters) -> list[Edit]:
    """Both texts in order, as pairs of characters and runs that only one of them has."""
    head, tail = _overhang(old, new)
    before, after = (
        [Edit([], run, True, (run[0].place, run[-1].place))] if run else [] for run in (head, tail)
    )
    return [*before, *_aligned(old, new[len(head) : len(new) - len(tail)]), *after]


def _overhang(old: Letters, new: Letters) -> tuple[Letters, Letters]:
    """What stands beyond the old ends. By spelling alone, an added "sons" might be "son" + "s"."""
    if len(old) < 2:
        return [], []
    pitch = (old[-1].place - old[0].place) / (len(old) - 1) or 1
    head = [it for it in new if (old[0].place - it.place) / pitch > 0.5]
    tail = [it for it in new if (it.place - old[-1].place) / pitch > 0.5]
    rest, cost = new[len(head) : len(new) - len(tail)], partial(Levenshtein.distance, chars_of(old))
    fits = cost(chars_of(rest)) + len(head) + len(tail) <= cost(chars_of(new))
    return (head, tail) if fits and [*head, *rest, *tail] == list(new) else ([], [])


def _aligned(old: Letters, new: Letters) -> list[Edit]:
    texts, edits = (chars_of(old), chars_of(new)), []
    # From 21 to 32 are two changed digits, not one lost and one gained.
    in_place = len(old) == len(new) and Hamming.distance(*texts) == Levenshtein.distance(*texts)
    for kind, a, b, c, d in (Hamming if in_place else Levenshtein).opcodes(*texts).as_list():
        if kind in ("equal", "replace"):
            pairs = zip(old[a:b], new[c:d], strict=True)
            edits += [Edit([was], [now], False, (now.place, now.place)) for was, now in pairs]
        else:
            run, other, at = (new[c:d], old, a) if kind == "insert" else (old[a:b], new, c)
            places = run[0].place, run[-1].place
            edits.append(Edit(old[a:b], new[c:d], at in (0, len(other)), places))
    return edits


def differences(old: Letters, new: Letters) -> list[Edit]:
    return [edit for edit in aligned(old, new) if chars_of(edit.old) != chars_of(edit.new)]


def voted(
    old: Letters, new: Letters, taken: Sequence[Edit] = (), *, cropped: bool = False
) -> list[Letter]:
    """`taken` edits are real changes. A `cropped` view says little about what it lacks."""
    result: list[Letter] = []
    edits, weight = aligned(old, new), new[0].joined if new else 0.0
    against = 0.0  # what an insertion has cost the next character's lead
    filled = hole = False  # whether only the new, or only the old, has the character before
    for edit, following in zip(edits, [*edits[1:], None], strict=True):
        letters, cost = [], 0.0
        if edit in taken:
            letters = list(edit.new)
        elif edit.old and edit.new:
            letters = [_contested(edit.old[0], edit.new[0], weight)]
            if filled or hole:  # a covered character reads as a space
                letters[0] = letters[0]._replace(space=(edit.new if filled else edit.old)[0].space)
        elif edit.is_caret:
            pass
        elif edit.old:
            loss = weight * (0.2 if cropped and edit.at_end else 0.9)  # a tie keeps what is sure
            left = (it._replace(lead=it.lead - loss * (0 < it.place < 1)) for it in edit.old)
            letters = [it for it in left if it.lead >= 0]
        else:
            lead = min(letter.lead for letter in edit.new)
            neighbour = following.old[0] if following and following.old else None
            standing = neighbour.joined if neighbour else result[-1].last if result else 0
            sure = min(letter.score for letter in edit.new) >= SURE
            if lead > standing or (cropped and edit.at_end and sure):
                letters = list(edit.new)
            elif neighbour:
                cost = lead + weight
            elif result:
                result[-1] = result[-1]._replace(last=standing - lead - weight)
        if letters and against:
            letters[0] = letters[0]._replace(joined=letters[0].joined - against)
        result, against = result + letters, cost
        filled, hole = bool(letters and not edit.old), bool(letters and not edit.new)
    return result


def spliced(old: Letters, new: Letters, start: float, end: float) -> list[Letter]:
    """A ticker and a view of its newest part, which runs from `start` towards `end`.

    They are joined by where their characters are, as the text may repeat: at the widest gap
    between `start` and the last old character, which the picture's edge may have cut.
    """
    way = 1 if end > start else -1
    last = max(way * it.place for it in old)
    places = sorted(p for it in (*old, *new) if way * start < (p := way * it.place) <= last)
    before, after = max(
        pairwise([way * start, *places]), key=lambda it: it[1] - it[0], default=(way * start,) * 2
    )
    kept = [it for it in old if way * it.place <= (before + after) / 2]
    added = [it for it in new if way * it.place > (before + after) / 2]
    backwards = old[0].place > old[-1].place  # as Arabic runs
    if added and added[0] is new[0]:  # it cannot know of a space before it
        added[0] = added[0]._replace(space=1)
    return [*kept, *added] if (way > 0) != backwards else [*added, *kept]


def _contested(old: Letter, new: Letter, weight: float) -> Letter:
    space = max(min(old.space + new.space, MOST_LEAD), -MOST_LEAD)
    gaps = space, min(old.joined + weight, MOST_LEAD), min(old.last + weight, MOST_LEAD)
    if old.char == new.char:
        lead = old.lead + new.lead
        score = (old.score * old.lead + new.score * new.lead) / max(lead, 1e-9)
        return Letter(old.char, score, new.place, min(lead, MOST_LEAD), *gaps)
    winner = old if old.lead >= new.lead else new
    return Letter(winner.char, winner.score, new.place, abs(old.lead - new.lead), *gaps)
