"""Pictures of Latin and CJK text (clean, noisy and photographed) to quantise with."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from streamocr.stages.shapes.tensors import Array

LINES_PER_BATCH = 6


class Sheet(NamedTuple):
    """A file that holds pictures of one size, each below the last."""

    name: str
    height: int
    width: int

    @property
    def path(self) -> Path:
        return Path(__file__).with_name(self.name)

    def pictures(self) -> Array:
        with Image.open(self.path) as sheet:
            return np.array(sheet).reshape(-1, self.height, self.width, 3)


LINES = Sheet("lines.jpg", 48, 320)
PAGES = Sheet("pages.jpg", 384, 384)


def suits(alphabet: Sequence[str]) -> bool:
    """False for the recogniser of another script, which these pictures say nothing about."""
    return not alphabet or {"e", "的"} <= set(alphabet)


def batches(role: str) -> tuple[list[Array], list[Array]]:
    """Those to calibrate on, and others to check with."""
    if role.endswith("detector"):
        found = list(PAGES.pictures()[:, None])
    else:
        lines = LINES.pictures()
        found = np.split(lines, len(lines) // LINES_PER_BATCH)
    kept = len(found) * 3 // 4
    return found[:kept], found[kept:]
