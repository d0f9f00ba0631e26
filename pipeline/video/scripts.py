"""Where a video has lately shown text in a script that the recogniser cannot read."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from streamocr.pipeline.video.rows import shares
from streamocr.pipeline.video.thresholds import FOREIGN_MEMORY, MOSTLY
from streamocr.pipeline.video.track import Track
from streamocr.stages.ocr.geometry import Rect
from streamocr.stages.ocr.scripts import Sign
from streamocr.stages.ocr.unreadable import foreign_areas, is_unreadable

MOST_AREAS = 64


@dataclass
class ForeignText:
    areas: list[tuple[Rect, float]] = field(default_factory=list)
    """Each with the time at which it was last seen."""
    reported: bool = False

    def see(self, lines: Sequence[Track], now: float) -> None:
        found = dict.fromkeys(foreign_areas([(it.quad, it.sign) for it in lines]), now)
        recent = {area: time for area, time in self.areas if now - time < FOREIGN_MEMORY}
        self.areas = sorted((recent | found).items(), key=lambda it: it[1])[-MOST_AREAS:]

    def holds(self, track: Track) -> bool:
        return is_unreadable(track.quad, track.sign, (area for area, _ in self.areas))


def take_over(new: Track, tracks: Sequence[Track]) -> None:
    """A line with no legible letters is lost whenever its background moves, and found anew."""
    if new.sign >= Sign.GARBLED:
        lost = [it for it in tracks if it.lost and not it.announced and it.sign >= Sign.GARBLED]
        for old in lost:
            if min(shares([new.quad], [old.quad]), shares([old.quad], [new.quad])) > MOSTLY:
                new.unread_for = max(new.unread_for, old.unread_for + new.start - old.start)
