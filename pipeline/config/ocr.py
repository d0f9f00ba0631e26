"""How text is detected and recognised."""

from typing import Annotated

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
)

from streamocr.pipeline.config.fields import Section, Share, listed
from streamocr.stages.ocr.recognition import HEIGHT, STEP
from streamocr.stages.shapes.gears import ALIGNMENT, Gears, grid


def _ascending(values: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(sorted(set(values)))


_GEAR_AXIS = (Field(min_length=1), BeforeValidator(listed), AfterValidator(_ascending))
Batches = Annotated[tuple[Annotated[int, Field(ge=1, le=256)], ...], *_GEAR_AXIS]
Sides = Annotated[
    tuple[Annotated[int, Field(ge=2 * ALIGNMENT, le=4096, multiple_of=ALIGNMENT)], ...], *_GEAR_AXIS
]
Widths = Annotated[
    tuple[Annotated[int, Field(ge=ALIGNMENT, le=8192, multiple_of=STEP)], ...], *_GEAR_AXIS
]


PAGE_HEIGHTS = (64, 128, 192, 288, 416, 544, 736, 896, 1088, 1280)
PAGE_WIDTHS = (128, 256, 384, 512, 640, 768, 960, 1120, 1280)
LARGEST_PAGE = 1088 * 960  # the detector's memory grows with its largest gear
LINE_WIDTHS = (48, 64, 96, 128, 160, 208, 256, 320, 400, 480, 576, 704, 864, 1056, 1280)


class DetectorGears(Section):
    heights: Sides = PAGE_HEIGHTS
    widths: Sides = PAGE_WIDTHS
    squeeze: Annotated[float, Field(ge=0, le=0.5)] = 0.1

    def build(self) -> Gears:
        gears = grid(self.heights, self.widths)
        if (self.heights, self.widths) == (PAGE_HEIGHTS, PAGE_WIDTHS):
            gears = tuple(gear for gear in gears if gear.pixels <= LARGEST_PAGE)
        return Gears(gears, overlap=128)


class RecognizerGears(Section):
    widths: Widths = LINE_WIDTHS
    # On a CPU a larger batch saves next to nothing, and each gear costs time and memory.
    batches: Batches = (1,)
    glance: bool = True  # allows a quicker first reading; none that loses nothing is known yet
    batch_pixels: Annotated[int, Field(ge=0)] = HEIGHT * 1280
    squeeze: Annotated[float, Field(ge=0, le=0.5)] = 0.15

    def build(self) -> Gears:
        gears = grid((HEIGHT,), self.widths, self.batches, self.batch_pixels)
        return Gears(gears, overlap=192)


class DetectorSettings(Section):
    gears: DetectorGears = Field(default_factory=DetectorGears)
    megapixels: Annotated[float, Field(gt=0, le=200)] = 0.95
    threshold: Share = 0.3
    box_threshold: Share = 0.5
    unclip: Annotated[float, Field(ge=0, le=5)] = 1.4


class RecognizerSettings(Section):
    gears: RecognizerGears = Field(default_factory=RecognizerGears)
    min_score: Share = 0.6
    rotations: bool = True
