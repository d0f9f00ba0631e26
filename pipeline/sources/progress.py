"""How far the reading of a source has got."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Progress:
    done: float
    total: float | None
    """None for a live source, and for a video that does not state its length."""
    unit: Literal["pages", "seconds"]
    live: bool = False
    connected: bool = True
    problem: str | None = None
    """Why a live source is not connected. None during its first attempt."""
    lag: float = 0.0
    """Seconds from the arrival of the latest frame that was read to its records."""
    dropped: int = 0
    """Frames that were skipped to keep up."""
