"""What to read in a frame: tracked lines that have changed, and boxes that none explains."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from streamocr.pipeline.sources.frames import TimedFrame
from streamocr.pipeline.video.following import Sighting
from streamocr.pipeline.video.patch import Patch
from streamocr.pipeline.video.rows import clipped, extent_on, rebased, shares, stretch
from streamocr.pipeline.video.thresholds import (
    CERTAIN,
    LONGEST_TICKER,
    LOW_CONTRAST,
    MOSTLY,
    OVERHANG,
    SAME_INK,
    UPRIGHT,
)
from streamocr.pipeline.video.vote import letters_of, reading_of
from streamocr.stages.ocr.geometry import Quad, Rect, aspect, thickness
from streamocr.stages.ocr.orientation import ReadLine

CONTEXT = 1.2  # heights either side of what has changed
TICKER_CONTEXT = 5  # heights of a ticker that are read again, before what is new


class Probe(NamedTuple):
    """A tracked line that is to be read again, in whole or in part."""

    host: Sighting
    whole: Quad
    """Its new box."""
    quad: Quad
    """What is read."""
    changed: tuple[float, float] | None = None
    """For a still line, the stretch of `whole` that the reading is to replace."""

    @property
    def extends_ticker(self) -> bool:
        return self.quad is not self.whole and not self.changed


def probes_for(
    sightings: Sequence[Sighting], quads: Sequence[Quad], frame: TimedFrame
) -> tuple[list[Probe], list[Quad]]:
    """And the new boxes. A still line is read in its own, so what passes behind cannot join it."""
    places = [sighting.quad for sighting in sightings]
    inside, around = shares(quads, places), shares(places, quads).T
    filled = np.array([it.track.fills_its_box for it in sightings], bool)
    detected, grown = (defaultdict[Sighting, list[Quad]](list) for _ in range(2))
    probes, new = [], []
    for quad, within, holds in zip(quads, inside, around, strict=True):
        hosts = [it for it in compress(sightings, within) if _overlaps(it.quad, quad)]
        if not hosts:
            stacked = aspect(quad) < UPRIGHT and (holds[filled] > 0.8).any()
            if within[filled].sum() < MOSTLY and not stacked:
                new.append(quad)
        elif len(hosts) == 1 and _takes_new_box(hosts[0], Rect.around(quad)):
            detected[hosts[0]].append(quad)
        else:
            for piece, neighbours in _remainders(quad, hosts):
                if host := next((it for it in neighbours if _goes_on(it, piece, frame)), None):
                    grown[host].append(piece)
                elif aspect(piece) > 1:
                    new.append(piece)
    for host in sightings:
        boxes, pieces = detected[host], grown[host]
        if len(boxes) == 1 and not pieces:
            probes.append(Probe(host, boxes[0], boxes[0]))
        elif boxes or pieces or not host.rests:
            probes.append(_probe(host, [*pieces, *boxes], frame))
    return probes, new


def unexplained(quads: Sequence[Quad], others: Sequence[Quad], frame: TimedFrame) -> list[Quad]:
    """Those that show something, and that share no place with a line or another box."""
    left: list[Quad] = []
    for quad in quads:
        level = [it for it in (*others, *left) if aspect(it) > UPRIGHT or _overlaps(it, quad)]
        words = [it for it in level if aspect(it) > 2]
        taken = (shares([quad], level) > 0.2).any() or (shares(words, [quad]) > MOSTLY).any()
        if not taken and Patch(frame, quad).contrast > LOW_CONTRAST:
            left.append(quad)
    return left


def completed(probe: Probe, line: ReadLine) -> ReadLine | None:
    """As if the rest of a still line had read as before. None if the part cannot be trusted."""
    if not probe.changed:
        return line
    start, end = probe.changed
    old = rebased(probe.host.track.letters, probe.host.quad, probe.whole)
    part = rebased(letters_of(line.reading), probe.quad, probe.whole)
    before, after = [it for it in old if it.place <= start], [it for it in old if it.place >= end]
    new = [it for it in part if start < it.place < end]
    letters = [*before, *new, *after]
    fits = len(letters) == len(old) or (len(letters) > len(old) and not after)
    sure = all(it.score >= CERTAIN for it in new)
    reading = reading_of(letters)._replace(sign=probe.host.track.sign)
    return ReadLine(probe.whole, reading) if fits and sure else None


def _probe(host: Sighting, pieces: Sequence[Quad], frame: TimedFrame) -> Probe:
    ends = [0, 1, *(end for piece in pieces for end in extent_on(host.quad, piece) or ())]
    start, end, whole = min(ends), max(ends), host.quad
    if pieces or host.moved:
        whole = clipped(stretch(host.quad, start, end), frame.rect)
    elif host.holds:  # the same crop would give the same reading
        whole = stretch(whole, -0.1 / aspect(whole), 1)
    if not _is_ticker(host):
        return _narrowed(host, whole) or Probe(host, whole, whole)
    context = TICKER_CONTEXT / aspect(host.quad)
    newest = (1 - context, end) if host.moves_back else (start, context)
    return Probe(host, whole, clipped(stretch(host.quad, *newest), frame.rect))


def _narrowed(host: Sighting, whole: Quad) -> Probe | None:
    """Only the characters that have changed, with a neighbour either side, if that is far less."""
    places = [it.place for it in rebased(host.track.letters, host.quad, whole)]
    if host.moved or not host.track.is_clean or places != sorted(places) or len(places) < 8:
        return None
    columns = np.flatnonzero(host.view.changed).tolist() if host.view else ()
    first, last = extent_on(whole, host.quad) or (0, 1)
    changed = [first + host.patch.place_of(column) * (last - first) for column in columns]
    changed += [end for ends in ((0, first), (last, 1)) if ends[1] - ends[0] > 1e-3 for end in ends]
    gaps, height = [(a + b) / 2 for a, b in pairwise(places)], 1 / aspect(whole)
    start = max((it for it in gaps if it < min(changed, default=0) - height / 4), default=-1)
    end = min((it for it in gaps if it > max(changed, default=1) + height / 4), default=2)
    left, right = max(start - CONTEXT * height, 0), min(end + CONTEXT * height, 1)
    if right - left >= 0.7:
        return None
    return Probe(host, whole, stretch(whole, left, right), (start, end))


def _takes_new_box(host: Sighting, rect: Rect) -> bool:
    """A line in the scene changes its size, and a doubtful one may have a poor box."""
    if _is_ticker(host) or host.rect.share_in(rect.grown(rect.height, rect.height / 2)) < 0.7:
        return False
    return host.is_doubted or (host.moved and not host.rests) or not host.track.is_promising


def _overlaps(row: Quad, quad: Quad) -> bool:
    start, end = extent_on(row, quad) or (0, 0)
    return (min(end, 1) - max(start, 0)) * aspect(row) > 0.4


def _remainders(quad: Quad, hosts: Sequence[Sighting]) -> Iterator[tuple[Quad, list[Sighting]]]:
    """The stretches of a box that its hosts leave, each with the hosts at its ends."""
    taken = sorted(((extent_on(quad, it.quad) or (0, 1), it) for it in hosts), key=lambda it: it[0])
    reached, before = 0.0, None
    for (start, end), host in [*taken, ((1.0, 1.0), None)]:
        if (start - reached) * aspect(quad) > OVERHANG:
            yield stretch(quad, reached, start), [it for it in (before, host) if it]
        if end > reached:
            reached, before = end, host


def _goes_on(host: Sighting, piece: Quad, frame: TimedFrame) -> bool:
    """Whether the piece is more of the host's line: as tall, and in the same ink."""
    track, patch = host.track, host.patch
    if host.moved and track.moving:
        return len(track.letters) < LONGEST_TICKER
    if track.is_noisy:
        return True
    own, other = (
        np.percentile(patch.cut(frame, quad)[patch.box], (2, 50, 98)) for quad in (host.quad, piece)
    )
    ink = 0 if own[1] - own[0] > own[2] - own[1] else 2
    return thickness(piece) < 1.4 * track.height and abs(own[ink] - other[ink]) < SAME_INK


def _is_ticker(host: Sighting) -> bool:
    return host.track.crawls and host.moved and aspect(host.quad) > 2 * TICKER_CONTEXT
