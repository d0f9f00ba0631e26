"""Frozen snapshots of where the time and the pixels went."""

from collections.abc import Mapping
from dataclasses import dataclass

from streamocr.stages.work import Batch


@dataclass(frozen=True)
class StageStats:
    """Times are seconds, averaged over the stage's workers, so the three add up to its age."""

    items: int
    busy: float
    starved: float
    """Waiting for work."""
    blocked: float
    """Waiting for a slot, for the device or for room in the next queue."""
    queued: int
    """Items now in the queue before the stage."""


@dataclass(frozen=True)
class GearStats:
    batches: int = 0
    pixels: int = 0
    padding: int = 0

    def counting(self, batch: Batch) -> "GearStats":
        pixels = batch.gear.pixels
        padding = pixels - sum(tile.height * tile.width for _, tile in batch.rows)
        return GearStats(self.batches + 1, self.pixels + pixels, self.padding + padding)


@dataclass(frozen=True)
class ScopeStats:
    stages: Mapping[str, StageStats]
    gears: Mapping[str, GearStats]
    """By name: batch x height x width."""
    device_busy: float
    """Seconds, averaged over the lanes."""
    slots_in_use: int
    running_for: float
    """Seconds that the oldest run now on the device has taken."""
    lanes: int
    """Those that are not lost."""

    @property
    def padding_waste(self) -> float:
        """The share of the pixels sent to the device that were padding."""
        gears = self.gears.values()
        return sum(gear.padding for gear in gears) / max(sum(gear.pixels for gear in gears), 1)


@dataclass(frozen=True)
class Stats:
    device: str
    scopes: Mapping[str, ScopeStats]
    """In order: `detector` and `recognizer`, or `scope-0` and so on for other models.

    Those that open on demand follow: `tiny_detector`, `recognizer_korean` and the like.
    """

    @property
    def detector(self) -> ScopeStats:
        return self.scopes["detector"]

    @property
    def recognizer(self) -> ScopeStats:
        return self.scopes["recognizer"]
