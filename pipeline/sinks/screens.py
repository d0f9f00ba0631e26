"""A video's spans as slides or screens: the stretches between the moments when much text leaves."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple

from streamocr.pipeline.records import Line, Span, box_of
from streamocr.pipeline.sinks.subtitles import box_at
from streamocr.stages.ocr.geometry import Rect

TOGETHER = 0.5  # seconds, as a fade takes lines away one by one
# The share of the text on screen that must leave.
FOR_ONE_LINE = 0.3
FOR_SEVERAL = 0.2


class Screen(NamedTuple):
    start: float
    end: float
    shown: Sequence[Line]
    """What is there at its end."""
    scrolled: Sequence[str]
    """Lines that had moved out of view by then."""
    passed: Sequence[str]
    """Any others that came and went."""


def screens(spans: Sequence[Span]) -> Iterator[Screen]:
    """One that only repeats some of the lines before it is left out."""
    whole = _without_beginnings(spans)
    cuts = _cuts(whole)
    members = defaultdict[int, list[Span]](list)
    for span in whole:
        slack = min(TOGETHER, (span.end - span.start) / 2)
        first, last = (bisect_left(cuts, it) for it in (span.start + slack, span.end - slack))
        for number in range(first, max(first, last) + 1):
            members[min(number, len(cuts) - 1)].append(span)
    before: list[Span] = []
    for number in sorted(members):
        own = members[number]
        if not set(own) <= set(before):
            start = max(min(span.start for span in own), cuts[number - 1] if number else 0)
            yield _screen(own, start, cuts[number])
        before = own


def _screen(spans: Sequence[Span], start: float, end: float) -> Screen:
    moment = max(max(min(span.start, end) for span in spans), end - TOGETHER)
    last = [span for span in spans if span.end > moment]
    gone = sorted(set(spans) - set(last), key=lambda it: (it.end, it.path[1][::-1], it.id))
    scrolled = [span.text for span in gone if _has_moved(span)]
    passed = _news([span for span in gone if not _has_moved(span)], last)
    shown = [Line(it.text, it.score, box_of(box_at(it, moment))) for it in last]
    return Screen(start, end, shown, scrolled, passed)


def _news(gone: Sequence[Span], last: Sequence[Span]) -> list[str]:
    """Not a line that flickered, nor the earlier readings of a clock or a counter."""
    places, texts = defaultdict[str, list[Rect]](list), []
    for span in (*last, *reversed(gone)):
        later, place = places[re.sub(r"\d", "0", span.text)], Rect.around(span.box)
        if not any(place.share_in(other) > 0.5 for other in later):
            later.append(place)
            texts += [span.text] * (span not in last)
    return texts[::-1]


def _has_moved(span: Span) -> bool:
    (_, first), (_, last) = span.path
    return abs(last - first) > Rect.around(span.box).height


def _without_beginnings(spans: Sequence[Span]) -> list[Span]:
    """A line that is typed out, or built word by word, is there from its first letters."""
    by_start = sorted(spans, key=lambda span: span.start)
    starts, whole = [span.start for span in by_start], dict(enumerate(by_start))
    for at, span in enumerate(by_start):
        near = range(*(bisect_right(starts, span.end + it) for it in (-TOGETHER, TOGETHER)))
        longer = next((it for it in near if it > at and _continues(span, by_start[it])), None)
        if longer is not None:
            whole[longer] = replace(whole[longer], start=whole.pop(at).start)
    return list(whole.values())


def _continues(span: Span, later: Span) -> bool:
    # The last letter may be half drawn, or a cursor.
    text, longer = (it.text.replace(" ", "") for it in (span, later))
    is_start = len(longer) > len(text) and longer.startswith(text[:-1] if len(text) > 3 else text)
    return is_start and Rect.around(span.box).share_in(Rect.around(later.box)) > 0.5


def _cuts(spans: Sequence[Span]) -> list[float]:
    by_start, by_end = (sorted(spans, key=attrgetter(edge)) for edge in ("start", "end"))
    starts, ends = [it.start for it in by_start], [it.end for it in by_end]
    come, gone = ([0, *accumulate(map(_weight, each))] for each in (by_start, by_end))
    cuts, first = [], 0
    while first < len(ends):
        last = bisect_right(ends, ends[first] + TOGETHER / 2)
        present = come[bisect_left(starts, ends[first])] - gone[first]
        enough = FOR_ONE_LINE if last - first == 1 else FOR_SEVERAL
        if gone[last] - gone[first] >= enough * present or last == len(ends):
            cuts.append(ends[last - 1])
            first = last
        else:
            first += 1
    return cuts


def _weight(span: Span) -> int:
    return Rect.around(span.box).area
