"""What a PDF page that has text of its own is loaded as. Boxes are in the pixels of its picture."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from streamocr.stages.ocr.geometry import Rect
from streamocr.stages.ocr.orientation import ReadLine
from streamocr.stages.shapes.tensors import Array

UNKNOWN = "\ufffd"

Shape: TypeAlias = tuple[str, int, int]
"""A letter, and the width and height of its ink in hundredths of the font's size."""


class Sample(NamedTuple):
    """A few letters of one font, as they are drawn, and as the file claims that they read."""

    font: int
    picture: Array
    line: ReadLine
    shapes: Set[Shape]
    """All that the font has on the page."""


class Trust(NamedTuple):
    """What is known of a document's fonts."""

    proven: Set[Shape]
    """A font that draws its letters in these shapes needs no sample."""
    garbled: Set[int] = frozenset()
    """Fonts of the page at hand."""


@dataclass(frozen=True)
class OwnText:
    whole: Rect
    lines: Sequence[ReadLine]
    samples: Sequence[Sample]
    rules: Sequence[Rect]
    areas: Sequence[Rect]
    """Where there may be more to read."""
    rest: Array | None
    """The page without `lines`, if there are any such areas."""
    picture: Array | None
    """The whole page, if the options ask for pictures or a line has unknown glyphs."""
