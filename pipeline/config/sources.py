"""What is read, and which part of it."""

import math
import re
from functools import reduce
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    model_validator,
)
from pydantic_settings import NoDecode

from streamocr.pipeline.config.fields import Section, Share
from streamocr.pipeline.config.paths import InputPath, PresetOrPath
from streamocr.pipeline.regions import Region
from streamocr.stages.models.catalog import LANGUAGES


def _clock_time(value: object) -> object:
    """Accepts 90, "1:30" and "00:01:30.000"."""
    if not isinstance(value, str):
        return value
    text = value.strip().replace(",", ".") if ":" in value else value.strip()  # as SRT has it
    if not re.fullmatch(r"(\d+:){0,2}(\d+\.?\d*|\.\d+)", text):
        raise ValueError("a time is seconds, or [HH:]MM:SS")
    return reduce(lambda total, part: total * 60 + float(part), text.split(":"), 0.0)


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


def _page_list(value: object) -> str:
    """Accepts 3, "1-3,7,10-" and a list of such parts."""
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    page_ranges(text)
    return text


def page_ranges(pages: str) -> list[tuple[int, float]]:
    """The first and last page of each part, counted from 1."""
    ranges = []
    for part in re.sub("[\u2013\u2014]", "-", pages).split(","):
        match = re.fullmatch(r"\s*(\d{0,9})\s*(-?)\s*(\d{0,9})\s*", part)
        if not match or not (match[1] or match[3]) or (match[3] and not match[2]):
            raise ValueError("pages are given like 1-3,7,10-")
        first = int(match[1] or 1)
        last = int(match[3]) if match[3] else math.inf if match[2] else first
        if not 1 <= first <= last:
            raise ValueError("pages count from 1, and a range runs upwards")
        ranges.append((first, last))
    return ranges


def _known_language(given: str) -> str:
    language = given.lower()
    if language in ("vi", "vietnamese"):
        raise ValueError("no recogniser reads the tone marks of Vietnamese")
    if language and language not in LANGUAGES:
        raise ValueError(f"choose from {', '.join(sorted(LANGUAGES))}")
    return language


Language = Annotated[str, AfterValidator(_known_language)]
Pages = Annotated[str, BeforeValidator(_page_list)]
Seconds = Annotated[float, BeforeValidator(_clock_time), Field(ge=0)]
Patience = Annotated[float, Field(gt=0, le=86_400)]
Regions = Annotated[
    tuple[Annotated[Region, AfterValidator(_checked_region)], ...], BeforeValidator(_region_list)
]


class VideoSettings(Section):
    megapixels: Annotated[float, Field(gt=0, le=200)] = 0.52
    sweep: Annotated[float, Field(gt=0)] = 10.0
    min_score: Share = 0.8
    min_duration: Annotated[float, Field(ge=0)] = 0.2
    subtitles_only: bool = False
    frame_rate: Annotated[float, Field(gt=0, le=240)] | None = None
    open_timeout: Patience = 10.0
    read_timeout: Patience = 5.0
    longest_retry: Patience = 10.0
    rtsp_transport: Literal["tcp", "udp"] = "tcp"
    verify_tls: bool = True


class PdfSettings(Section):
    own_text: bool = True


class Extent(Section):
    """The part of a source to read, and in what detail."""

    roi: Annotated[Regions | None, NoDecode] = None
    ignore: Annotated[Regions | None, NoDecode] = None
    start: Seconds | None = None
    end: Seconds | None = None
    pages: Pages | None = None
    words: bool | None = None

    @model_validator(mode="after")
    def _ends_after_it_starts(self) -> Self:
        if self.end is not None and self.end <= (self.start or 0):
            raise ValueError("end must come after start")
        return self


class SourceOptions(Extent):
    name: str | None = None
    preset: PresetOrPath | None = None
    language: Language | None = None

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"input"}, exclude_none=True)


class ConfiguredInput(SourceOptions):
    input: InputPath

    @model_validator(mode="before")
    @classmethod
    def _from_bare_path(cls, value: object) -> object:
        return {"input": value} if isinstance(value, str) else value
