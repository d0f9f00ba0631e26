"""Ruling lines on the flattened page."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from streamocr.stages.shapes.tensors import Array

Rule = tuple[float, float, float, float]
"""From (x, y) to (x, y), in the picture's pixels. A thin `Rect` is one."""

MOST_RULES = 2000  # each way; the longest are kept


class Stroke(NamedTuple):
    """A horizontal rule `at` some y, or a vertical one `at` some x."""

    at: float
    start: float
    end: float


def strokes(ends: Array, reach: float) -> tuple[list[Stroke], list[Stroke]]:
    """The horizontal and the vertical rules, with those joined that are within `reach`."""
    low, high, middle = ends.min(axis=1), ends.max(axis=1), ends.mean(axis=1)
    across = (high - low).argmax(axis=1) == 0
    horizontal = np.column_stack([middle[:, 1], low[:, 0], high[:, 0]])[across]
    vertical = np.column_stack([middle[:, 0], low[:, 1], high[:, 1]])[~across]
    return _longest(_joined(horizontal, reach)), _longest(_joined(vertical, reach))


def _longest(rules: Iterable[Stroke]) -> list[Stroke]:
    return sorted(sorted(rules, key=lambda rule: rule.start - rule.end)[:MOST_RULES])


def _joined(rules: Array, reach: float) -> Iterator[Stroke]:
    for in_line in in_lines(map(Stroke._make, rules.tolist()), reach):
        whole, *rest = sorted(in_line, key=lambda rule: rule.start)
        for rule in rest:
            if rule.start > whole.end + reach:
                yield whole
                whole = rule
            whole = whole._replace(end=max(whole.end, rule.end))
        yield whole


def in_lines(rules: Iterable[Stroke], reach: float) -> list[list[Stroke]]:
    """In order, with those together that lie along one line."""
    groups: list[list[Stroke]] = []
    for rule in sorted(rules):
        if not groups or rule.at - groups[-1][0].at > reach:
            groups.append([])
        groups[-1].append(rule)
    return groups
