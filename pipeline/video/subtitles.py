"""What tells a subtitle from a watermark or a sign. When in doubt, it is a subtitle."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from streamocr.pipeline.video.thresholds import LONGEST_CUE, LOW_CONTRAST
from streamocr.pipeline.video.track import Track
from streamocr.stages.ocr.geometry import Rect, length


class Cue(NamedTuple):
    start: float
    end: float
    height: float
    contrast: float


def is_subtitle(track: Track, screen: Rect, cues: Sequence[Cue], *, anywhere: bool) -> bool:
    """`cues` are the latest that have ended. The less usual its place, the more must fit."""
    (along, across), box = track.travel, track.box
    rolls = along < 0.5 + across / 5 and across < 5  # as roll-up captions do
    faintest = max(LOW_CONTRAST, 0.4 * median([cue.contrast for cue in cues] or [0]))
    if not rolls or track.end - track.start > LONGEST_CUE or track.peak_contrast < faintest:
        return False
    if anywhere:
        return True
    level = abs(box[1, 1] - box[0, 1]) < 0.02 * length(box) + 0.15 * track.height
    if not (level and 0.022 < track.height / min(screen.width, screen.height) < 0.2):
        return False
    x, y = box.mean(axis=0) / (screen.width, screen.height)
    low, centred = y > 0.62, abs(x - 0.5) < 0.08
    if low and centred:
        return True
    outlasted = sum(track.start < cue.start and cue.end < track.end for cue in cues)
    if outlasted > (1 if low or (centred and y < 0.25) else 0):
        return False  # it stayed while the dialogue moved on
    if cues:
        ratio = track.height / median(cue.height for cue in cues)
        return bool(max(ratio, 1 / ratio) < (1.6 if low else 1.33))
    return bool(low or centred)
