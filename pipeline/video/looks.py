"""Where the detectors should look at a tick."""

from collections.abc import Sequence
from typing import NamedTuple

from streamocr.pipeline.sources.frames import TimedFrame
from streamocr.pipeline.video.changes import ChangeMap
from streamocr.pipeline.video.following import Sighting
from streamocr.pipeline.video.thresholds import THOROUGH_LOOK
from streamocr.stages.ocr.geometry import Quad, Rect

SMALLEST_TEXT = 8  # pixels


class Looks(NamedTuple):
    quick: Sequence[Rect]
    """At a coarser scale if they are large."""
    thorough: bool
    """The quick looks are the main detector's, not the tiny one's."""
    known: Sequence[Quad]
    """Lines that have been located."""
    careful: Sequence[Rect] = ()
    hints: Sequence[Rect] = ()
    """To be read even if no text is detected there."""


class LookPlanner:
    """The tiny detector sees each change at once, and the main one within `THOROUGH_LOOK`."""

    def __init__(self, frame: TimedFrame) -> None:
        self.changes = ChangeMap(frame)
        self._owed, self._looked_at = self.changes.grid.covering([]), frame.time

    def plan(self, recent: Sequence[TimedFrame], sightings: Sequence[Sighting]) -> Looks:
        """`recent` ends with the tick's frame, and begins a moment before."""
        now, grid = recent[-1], self.changes.grid
        lines = [it for it in sightings if it.located and it.track.fills_its_box]
        cells = self.changes.update(now, [it.rect for it in lines if it.rests or not it.moved])
        unsure = (it for it in lines if not it.rests and (it.moved or it.may_have_grown))
        cells |= grid.covering(it.rect.grown(it.track.height, 0) for it in unsure)
        self._owed |= cells
        if thorough := now.until - self._looked_at > THOROUGH_LOOK:
            cells, self._owed, self._looked_at = self._owed, grid.covering([]), now.time
        looks = Looks(grid.areas(cells), thorough, [it.quad for it in lines])
        # A caption over a busy picture is easily missed, above all a short one.
        if caption := self.changes.caption(recent[0]):
            height = caption.edges.height
            fits = SMALLEST_TEXT < height < now.rect.height / 5
            hints = [caption.edges.grown(height, height / 4)] if fits else []
            return looks._replace(careful=[caption.area], hints=hints)
        return looks
