"""Every setting, with its default and its limits."""

from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Self

from platformdirs import user_cache_path
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)
from pydantic_settings import NoDecode

from pipeline.regions import Region
from stages.models.catalog import LANGUAGES
from stages.ocr.recognition import HEIGHT, STEP
from stages.shapes.gears import ALIGNMENT, Gears


def _clock_time(value: object) -> object:
    """Accepts 90, "1:30" and "00:01:30.000"."""
    if not isinstance(value, str):
        return value
    try:
        return reduce(lambda total, part: total * 60 + float(part), value.split(":"), 0.0)
    except ValueError:
        raise ValueError("a time is seconds, or [HH:]MM:SS") from None


def _region_list(value: Any) -> object:
    """Accepts one region or several, each as four numbers or as "X,Y,W,H"."""
    if isinstance(value, str):
        value = [value]
    if not isinstance(value, list | tuple):
        return value
    if value and not any(isinstance(item, list | tuple) or "," in str(item) for item in value):
        value = [value]
    regions = [item.split(",") if isinstance(item, str) else item for item in value]
    if any(not isinstance(region, list | tuple) or len(region) != 4 for region in regions):
        raise ValueError("a region is four numbers: X,Y,W,H")
    return regions


def _checked_region(region: Region) -> Region:
    if min(region) < 0 or min(region[2:]) <= 0:
        raise ValueError("a region needs X and Y of 0 or more, and a width and height above 0")
    if max(region) > 1 and any(0 < value < 1 for value in region):
        raise ValueError("a region is either all pixels or all fractions")
    return region


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _ascending(values: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(sorted(set(values)))


NameOrPath = Annotated[str, BeforeValidator(lambda it: str(it) if isinstance(it, Path) else it)]
Count = Annotated[int, Field(ge=1, le=1024)]
Share = Annotated[float, Field(ge=0, le=1)]
Seconds = Annotated[float, BeforeValidator(_clock_time), Field(ge=0)]
Regions = Annotated[
    tuple[Annotated[Region, AfterValidator(_checked_region)], ...], BeforeValidator(_region_list)
]
_GEAR_AXIS = (Field(min_length=1), BeforeValidator(_listed), AfterValidator(_ascending))
Batches = Annotated[tuple[Annotated[int, Field(ge=1, le=256)], ...], *_GEAR_AXIS]
Sides = Annotated[
    tuple[Annotated[int, Field(ge=2 * ALIGNMENT, le=4096, multiple_of=ALIGNMENT)], ...], *_GEAR_AXIS
]
Widths = Annotated[
    tuple[Annotated[int, Field(ge=ALIGNMENT, le=8192, multiple_of=STEP)], ...], *_GEAR_AXIS
]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class DetectorGears(Section):
    heights: Sides = (64, 128, 192, 288, 416, 544, 736, 896, 1088, 1280)
    widths: Sides = (128, 256, 384, 512, 640, 768, 960, 1120, 1280)
    squeeze: Annotated[float, Field(ge=0, le=0.5)] = 0.1

    def build(self) -> Gears:
        return Gears(self.heights, self.widths, squeeze=self.squeeze, overlap=128)


class RecognizerGears(Section):
    widths: Widths = (48, 64, 96, 128, 160, 208, 256, 320, 400, 480, 576, 704, 864, 1056, 1280)
    batches: Batches = (1, 2, 4, 8)
    batch_pixels: Annotated[int, Field(ge=0)] = HEIGHT * 1280
    squeeze: Annotated[float, Field(ge=0, le=0.5)] = 0.15

    def build(self) -> Gears:
        return Gears((HEIGHT,), self.widths, self.batches, self.batch_pixels, self.squeeze, 192)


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


class VideoSettings(Section):
    megapixels: Annotated[float, Field(gt=0, le=200)] = 0.52
    sweep: Annotated[float, Field(gt=0)] = 10.0
    min_score: Share = 0.8
    min_duration: Annotated[float, Field(ge=0)] = 0.2
    subtitles_only: bool = False
    frame_rate: Annotated[float, Field(gt=0, le=240)] | None = None


class Extent(Section):
    """The part of a source to read."""

    roi: Annotated[Regions | None, NoDecode] = None
    start: Seconds | None = None
    end: Seconds | None = None

    @model_validator(mode="after")
    def _ends_after_it_starts(self) -> Self:
        if self.end is not None and self.end <= (self.start or 0):
            raise ValueError("end must come after start")
        return self


class SourceOptions(Extent):
    name: str | None = None
    preset: NameOrPath | None = None


class ConfiguredInput(SourceOptions):
    input: str

    @model_validator(mode="before")
    @classmethod
    def _from_bare_path(cls, value: object) -> object:
        return {"input": value} if isinstance(value, str) else value


class Settings(Extent):
    device: str = "auto"
    models: NameOrPath = "small"
    language: str | None = None
    cache_dir: Annotated[Path, AfterValidator(Path.expanduser)] = Field(
        default_factory=lambda: user_cache_path("streamocr")
    )

    streams: Count | None = None
    threads: Count | None = None
    slots: Count = 2
    workers: Count = 2
    queue_size: Count = 2
    in_flight: Count | None = None
    batch_deadline: Annotated[float, Field(ge=0, le=10)] = 0.002

    detector: DetectorSettings = Field(default_factory=DetectorSettings)
    recognizer: RecognizerSettings = Field(default_factory=RecognizerSettings)
    video: VideoSettings = Field(default_factory=VideoSettings)

    inputs: Annotated[tuple[ConfiguredInput, ...], BeforeValidator(_listed), NoDecode] = ()
    outputs: Annotated[tuple[Path, ...], BeforeValidator(_listed), NoDecode] = ()

    @field_validator("language")
    @classmethod
    def _known_language(cls, language: str | None) -> str | None:
        if language and language.lower() not in LANGUAGES:
            raise ValueError(f"choose from {', '.join(sorted(LANGUAGES))}")
        return language and language.lower()
