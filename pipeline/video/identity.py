"""The one place that decides whether a reading is of a line that is already known."""

import math
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from streamocr.pipeline.video.following import Sighting
from streamocr.pipeline.video.patch import View
from streamocr.pipeline.video.rows import extent_on, shares
from streamocr.pipeline.video.thresholds import (
    ALIKE,
    CERTAIN,
    FEW,
    RESEMBLING,
    SURE,
    TOUCHING,
    TRACES,
    WEAK,
    WHOLLY,
)
from streamocr.pipeline.video.track import Track
from streamocr.pipeline.video.vote import CARETS, Edit, Letters, chars_of, differences, similarity
from streamocr.stages.ocr.geometry import Quad, Rect, aspect

LOOK_ALIKES = str.maketrans("oil|", "0111")


class Verdict(Enum):
    SAME = auto()
    GROWN = auto()
    """It is being typed, or a longer box shows more of it."""
    COVERED = auto()
    """Something is in front of one of its characters."""
    OBSCURED = auto()
    """It is there, but cannot be read just now."""
    UNSURE = auto()
    OTHER = auto()


class Judgement(NamedTuple):
    verdict: Verdict
    taken: Sequence[Edit] = ()
    """The edits that are real changes, and need no vote."""


def judge(host: Sighting, old: Letters, new: Letters, quad: Quad, *, legible: bool) -> Judgement:
    """Of a line whose pixels were followed."""
    if not legible:
        return Judgement(_judge_illegible(host, old, new))
    if not (edits := _edits(old, new)):
        return Judgement(Verdict.SAME)
    if host.moved and (host.track.moving or host.glided or not host.is_shifted_along):
        return Judgement(_judge_moved(host, old, new, edits))
    return _judge_still(host, old, new, edits, quad)


def _judge_illegible(host: Sighting, old: Letters, new: Letters) -> Verdict:
    """Stripes behind a line look the same without it, so its edges alone do not keep it."""
    track = host.track
    traces = track.is_noisy or host.moved or similarity(old, new) >= TRACES
    if host.holds or (host.correlation >= ALIKE and len(old) > FEW and traces):
        return Verdict.OBSCURED
    return Verdict.OTHER if track.doubt or host.moved else Verdict.UNSURE


def _judge_moved(host: Sighting, old: Letters, new: Letters, edits: Sequence[Edit]) -> Verdict:
    """Motion changes every pixel, so only the readings can tell."""
    alike = host.correlation >= ALIKE
    if not _is_replaced(edits, new) and (alike or similarity(old, new) >= RESEMBLING):
        return Verdict.SAME
    return Verdict.UNSURE if alike and not host.track.doubt else Verdict.OTHER


def _judge_still(
    host: Sighting, old: Letters, new: Letters, edits: Sequence[Edit], quad: Quad
) -> Judgement:
    """A character whose pixels have not changed keeps its reading."""
    track, view = host.track, host.view
    placed = [(edit, _columns(host, quad, edit)) for edit in edits]
    added = [edit for edit, columns in placed if columns is None]
    if not view or view.holds:
        return Judgement(Verdict.GROWN, added)
    hidden = _hidden([(edit, columns) for edit, columns in placed if columns], view)
    inside = [(edit, columns) for edit, columns in placed if columns and edit not in hidden]
    changed = [edit for edit, columns in inside if view.changed_near(columns)]
    evident = [edit for edit, columns in inside if view.stands_out(columns, len(old))]
    unlike, last = similarity(old, new) < RESEMBLING, edits[-1]
    longer = len(new) > len(old) and last.at_end
    typed_over = last.old == old[-1:] and chars_of(last.old) in CARETS
    if added or ((longer or typed_over) and last in changed):
        place = track.letters[-1].place if track.letters else 0
        tail = host.patch.columns_of(place, place).start - host.patch.rows  # a caret is misread
        swaps = (it for it in changed if it.old and it.new and chars_of(it.old) not in CARETS)
        intact = all(columns.start >= tail for edit, columns in inside if edit in evident)
        intact &= not unlike and not any(_is_sure(swap, CERTAIN) for swap in swaps)
        if intact and (track.is_noisy or (track.may_be_typed(host.time) and not host.moved)):
            ends = [edit for edit in changed if edit.at_end and edit.new]
            return Judgement(Verdict.GROWN, added + evident + ends)
        evident += added
    counted = any(_is_new_digit(edit) and view.changed_near(it) for edit, it in placed if it)
    if counted or any(_is_sure(edit, SURE) for edit in evident) or _is_replaced(changed, new):
        return Judgement(Verdict.OTHER)
    if evident or (unlike and host.correlation < ALIKE):
        repeated = track.doubt == chars_of(new)
        return Judgement(Verdict.OTHER if repeated or unlike else Verdict.UNSURE)
    if not all(edit.new for edit in hidden):
        return Judgement(Verdict.COVERED)
    uncovered = [edit for edit in hidden if not edit.old and _is_sure(edit, CERTAIN)]
    return Judgement(Verdict.SAME, uncovered)


def _hidden(placed: Sequence[tuple[Edit, slice]], view: View) -> list[Edit]:
    """By a pointer, say. A letter that really came or went would have moved the line's end."""
    covered = view.covered.copy()
    for edit, columns in placed:
        chars, one_sided = chars_of([*edit.old, *edit.new]), not (edit.old and edit.new)
        if one_sided and len(chars) <= FEW and chars.isalpha():
            covered[columns] |= not (edit.at_end or view.ends_changed)
    return [edit for edit, columns in placed if covered[columns].any()]


def likely_pairs(lost: Sequence[Track], new: Sequence[Track]) -> list[tuple[Track, Track]]:
    """Lost lines and new readings that may be the same line, the likeliest first."""
    if not new:
        return []
    places = [Rect.around(old.expected_at(new[0].seen)) for old in lost]
    reaches = [
        place.grown(2 * old.height, old.height).quad if old.moving else old.quad
        for old, place in zip(lost, places, strict=True)
    ]
    near = shares(reaches, [track.quad for track in new]) > 0
    texts, pairs = [chars_of(track.letters) for track in new], []
    for old, place, row in zip(lost, places, near.tolist(), strict=True):
        own = chars_of(old.letters)
        for track, text, is_near in zip(new, texts, row, strict=True):
            # The same text may have jumped, as a scrolled page does.
            same = text == own != "" and (is_near or len(own) > FEW)
            may_be = same or (is_near and _may_be(old, track))
            if may_be and 0.4 < track.height / old.height < 2.5:
                away = min(math.dist(it.centre, track.rect.centre) for it in (place, old.rect))
                pairs.append((not same, away, old, track))
    return [pair[2:] for pair in sorted(pairs, key=lambda pair: pair[:2])]


def _may_be(old: Track, new: Track) -> bool:
    readable = len(new.letters) > FEW and new.is_legible
    if not readable or similarity(old.letters, new.letters) < RESEMBLING:
        return False
    edits = _edits(old.letters, new.letters)
    unsettled = old.moving or old.is_noisy or (old.sightings == 1 and not old.is_clean)
    return not (_is_replaced(edits, new.letters) if unsettled else edits)


def _edits(old: Letters, new: Letters) -> list[Edit]:
    return [edit for edit in differences(old, new) if not edit.is_caret]


def repeats(new: Track, old: Track) -> bool:
    """Whether it is another box round a line that is on screen, perhaps a far looser one."""
    loose = new.height > 2 * old.height and old.reading.score >= new.reading.score
    same_place = not old.lost and (
        in_place_of(new, old) or (loose and old.rect.share_in(new.rect) > TOUCHING)
    )
    return same_place and similarity(new.letters, old.letters) > RESEMBLING


def supersedes(new: Track, old: Track) -> bool:
    """Whether `old` was only the top or the foot of it, at the edge of the picture."""
    part = old.rect.share_in(new.rect) > WHOLLY and new.height > 2 * old.height
    return part and not old.announced and new.reading.score > old.reading.score


def in_place_of(new: Track, old: Track) -> bool:
    start, end = extent_on(old.quad, new.quad) or (0, 0)
    return min(end, 1) - max(start, 0) > 0.5 * min(end - start, 1)


def _is_replaced(edits: Sequence[Edit], new: Letters) -> bool:
    """What hides a line or shows through it takes characters away. It seldom gives sure others."""
    swaps = (it for it in edits if it.old and it.new and _folded(it.old) != _folded(it.new))
    settled = (it for it in swaps if min(it.old[0].lead, it.new[0].lead) > WEAK)
    needed = 1 if all(letter.score >= SURE for letter in new) else 2
    return sum(_is_sure(swap, CERTAIN) for swap in settled) >= needed


def _is_new_digit(edit: Edit) -> bool:
    """It takes less evidence, as a stale value is worse than a split span."""
    digits = chars_of(edit.old).isdigit() and chars_of(edit.new).isdigit()
    return digits and _is_sure(edit, SURE)


def _is_sure(edit: Edit, score: float) -> bool:
    return all(letter.score >= score for letter in (*edit.old, *edit.new))


def _folded(letters: Letters) -> str:
    return chars_of(letters).casefold().translate(LOOK_ALIKES)


def _columns(host: Sighting, quad: Quad, edit: Edit) -> slice | None:
    """Those of the host's patch. None if the edit reaches beyond the box that was read before."""
    start, end = (0, 1) if quad is host.quad else extent_on(host.quad, quad) or (0, 1)
    places = [start + place * (end - start) for place in edit.places]
    margin = 0.2 / aspect(host.quad)
    beyond = (max(places) > 1 - margin < 1 < end) or (min(places) < margin and start < 0)
    return None if beyond else host.patch.columns_of(*places)
