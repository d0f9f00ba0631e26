"""Where the detectors should look at a tick."""

from collections.abc import Sequence
from typing import NamedTuple

from streamocr.pipeline.sources.frames import TimedFrame
from streamocr.pipeline.video.changes import ChangeMap
from streamocr.pipeline.video.following import Sighting
from streamocr.pipeline.video.thresholds import HURRIED_LOOK, THOROUGH_LOOK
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
    hints: Sequence[Quad] = ()
    """To be read even if no text is detected there."""


class LookPlanner:
    """The tiny detector sees each change at once, and the main one within `THOROUGH_LOOK`.

    A camera that is late gets only the tiny one, every `HURRIED_LOOK`.
    """

    def __init__(self, frame: TimedFrame) -> None:
        self.changes = ChangeMap(frame)
        self._owed, self._looked_at = self.changes.grid.covering([]), frame.time

    def plan(
        self, recent: Sequence[TimedFrame], sightings: Sequence[Sighting], *, late: bool
    ) -> Looks:
        """`recent` ends with the tick's frame, and begins a moment before."""
        now, grid = recent[-1], self.changes.grid
        lines = [it for it in sightings if it.located and it.track.fills_its_box]
        cells = self.changes.update(now, [it.rect for it in lines if it.rests or not it.moved])
        unsure = (it for it in lines if not it.rests and (it.moved or it.may_have_grown))
        cells |= grid.covering(it.rect.grown(it.track.height, 0) for it in unsure)
        self._owed |= cells
        known, waited = [it.quad for it in lines], now.until - self._looked_at
        if due := waited > (HURRIED_LOOK if late else THOROUGH_LOOK):
            cells, self._owed, self._looked_at = self._owed, grid.covering([]), now.time
        elif late:
            return Looks([], False, known)
        looks = Looks(grid.areas(cells), due and not late, known)
        # A caption over a busy picture is easily missed, above all a short one.
        if caption := self.changes.caption(recent[0]):
            height = caption.edges.height
            fits = SMALLEST_TEXT < height < now.rect.height / 5
            hints = [(caption.edges.grown(height, height / 4) & now.rect).quad] if fits else []
            return looks._replace(careful=[caption.area], hints=hints)
        return looks
