"""Running the detectors on parts of a frame."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from itertools import compress
from operator import call, or_
from typing import NamedTuple

import numpy as np

from streamocr.pipeline.engine.concurrency import gather
from streamocr.pipeline.read.picture import PictureReader
from streamocr.pipeline.regions import areas_of, merged, outside
from streamocr.pipeline.video.looks import Looks
from streamocr.pipeline.video.rows import joined, levelled, shares
from streamocr.pipeline.video.thresholds import (
    BEST_HEIGHT,
    CUE_GAP,
    LARGEST_SCALE,
    MOSTLY,
    QUICK_SHARE,
    RUN_COST,
    TOUCHING,
    WHOLLY,
    WORD_GAP,
)
from streamocr.stages.ocr.geometry import Quad, Rect, letter_size
from streamocr.stages.shapes.tensors import Array


class _Box(NamedTuple):
    quad: Quad
    cut_short: bool
    """It may go on beyond the edge of its look."""
    cut_thin: bool
    """It reaches that edge."""

    @classmethod
    def seen_in(cls, area: Rect, bound: Rect, quad: Quad) -> "_Box":
        rooms = (Rect.around(quad).grown(across, 1) for across in (letter_size(quad) / 2, 0))
        return cls(quad, *(not area.holds(room & bound) for room in rooms))

    @property
    def room(self) -> Rect:
        rect, height = Rect.around(self.quad), letter_size(self.quad)
        return rect.grown(3 * height + rect.width * self.cut_short, height)


class Detector:
    """A new box that is rough, or cut by its look, gets a careful look of its own."""

    def __init__(self, reader: PictureReader, whole: Rect) -> None:
        self._reader, self._whole, options = reader, whole, reader.options
        self._bounds, self._ignored = areas_of(options.roi or (), whole), options.ignore or ()
        self._pixels = options.video.megapixels * 1e6
        self._scale = min(math.sqrt(self._pixels / whole.area), LARGEST_SCALE)
        self._gap = CUE_GAP if options.video.subtitles_only else WORD_GAP

    async def detect(self, picture: Array, looks: Looks) -> list[Quad]:
        size = max(sum(area.area for area in merged(looks.quick)), 1)
        coarse = min(self._scale, math.sqrt(QUICK_SHARE * self._pixels / size))
        runs = (
            partial(self._look, picture, looks.careful, self._scale, closer=True),
            partial(self._look, picture, looks.quick, coarse, tiny=not looks.thorough),
        )
        careful, quick = await gather(call, runs)
        trusted = careful + quick if looks.thorough and coarse == self._scale else careful
        good = _distinct([], [box.quad for box in trusted if not box.cut_short])
        rough = [it for it in careful + quick if shares([it.quad], good).sum() < WHOLLY]
        known = _touching(rough, looks.known)
        closer = await self._look_again(picture, list(compress(rough, ~known)))
        new = _uncut(list(compress(closer, ~_touching(closer, looks.known))))
        quads = _distinct(good, _distinct(new, _uncut(list(compress(rough, known)))))
        return list(map(levelled, joined(self.wanted(quads), self._gap)))

    def wanted(self, quads: Sequence[Quad]) -> list[Quad]:
        """Those in the regions that are to be read."""
        inside = shares(quads, [bound.quad for bound in self._bounds]).sum(axis=1) > MOSTLY
        return outside(self._ignored, self._whole, compress(quads, inside))

    async def _look_again(self, picture: Array, boxes: Sequence[_Box]) -> list[_Box]:
        smallest = min((letter_size(box.quad) + 1 for box in boxes), default=1)
        scale = min(self._scale, BEST_HEIGHT / smallest)
        return await self._look(picture, [box.room for box in boxes], scale)

    async def _look(
        self,
        picture: Array,
        areas: Sequence[Rect],
        scale: float,
        *,
        tiny: bool = False,
        closer: bool = False,
    ) -> list[_Box]:
        async def look(part: tuple[Rect, Rect]) -> list[_Box]:
            quads = await self._reader.detect(picture, part[0], scale, tiny=tiny, closer=closer)
            return [_Box.seen_in(*part, quad) for quad in quads]

        grouped = _grouped(areas, RUN_COST * self._whole.area)
        parts = [(area & bound, bound) for area in grouped for bound in self._bounds]
        found = await gather(look, [part for part in parts if part[0].area])
        return [box for boxes in found for box in boxes]


def _touching(boxes: Sequence[_Box], quads: Sequence[Quad]) -> Array:
    most: Array = shares([box.quad for box in boxes], quads).max(axis=1, initial=0)
    return most > TOUCHING


def _uncut(boxes: Sequence[_Box]) -> list[Quad]:
    return [box.quad for box in boxes if not box.cut_thin]


def _distinct(better: Sequence[Quad], others: Sequence[Quad]) -> list[Quad]:
    """Of two boxes round the same text, the earlier one, unless it is only part of the other."""
    quads = [*better, *others]
    in_earlier = np.tril(shares(quads, quads), -1).sum(axis=1)[len(better) :]
    kept = list(compress(others, in_earlier < MOSTLY))
    return [*compress(better, shares(better, kept).max(axis=1, initial=0) < MOSTLY), *kept]


def _grouped(areas: Sequence[Rect], run_cost: float) -> list[Rect]:
    """One run over all of them, if that is cheaper."""
    apart = merged(areas)
    if len(apart) > 1:
        together = reduce(or_, apart)
        if together.area + run_cost < sum(area.area + run_cost for area in apart):
            return [together]
    return apart
