"""Stage 2: choose the gear, tile what is too large, and batch tiles across callers."""

from bisect import bisect_right
from collections.abc import Hashable
from functools import lru_cache

from streamocr.stages.shapes.gearbox import Gearbox, Tile
from streamocr.stages.work import Assembly, Batch, Sampled


class ProfileSelector:
    """Holds tiles until they fill their largest batch, or the oldest has waited `patience`."""

    def __init__(self, gears: Gearbox, patience: float) -> None:
        self._gears = gears
        self._lay_out = lru_cache(4096)(gears.lay_out)
        self._patience = patience
        self._waiting: dict[Hashable, list[tuple[Assembly, Tile]]] = {}
        self._due: dict[Hashable, float] = {}

    @property
    def deadline(self) -> float | None:
        return min(self._due.values(), default=None)

    def add(self, sampled: Sampled, now: float) -> list[Batch]:
        for index, sample in enumerate(sampled.samples):
            layout = self._lay_out(sample.size)
            assembly = Assembly(sampled.submission, index, sample, layout)
            rows = self._waiting.setdefault(layout.cell, [])
            rows += [(assembly, tile) for tile in layout.tiles]
            self._due.setdefault(layout.cell, now + self._patience)
        return self.release(now)

    def release(self, now: float) -> list[Batch]:
        """The batches that are full or due, with those of one size together."""
        batches = []
        for cell, rows in list(self._waiting.items()):
            sizes = self._gears.batches_of(cell)
            while len(rows) >= (1 if self._due[cell] <= now else sizes[-1]):
                # The largest batch that the rows fill, or else the smallest there is.
                gear = self._gears.gear(cell, sizes[max(bisect_right(sizes, len(rows)) - 1, 0)])
                batches.append(Batch(gear, rows[: gear.batch]))
                del rows[: gear.batch]
            if not rows:
                del self._waiting[cell], self._due[cell]
        return batches
