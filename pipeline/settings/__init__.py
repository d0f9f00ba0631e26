"""Every setting, with its default and its limits."""

from pathlib import Path
from typing import Annotated, Literal

from platformdirs import user_cache_path
from pydantic import AfterValidator, BeforeValidator, Field, field_validator
from pydantic_settings import NoDecode

from pipeline.settings.fields import Count, NameOrPath, listed
from pipeline.settings.ocr import DetectorSettings, RecognizerSettings
from pipeline.settings.service import ServiceSettings
from pipeline.settings.sources import ConfiguredInput, Extent, VideoSettings
from stages.models.catalog import LANGUAGES


class Settings(Extent):
    device: str = "auto"
    models: NameOrPath = "small"
    precision: Literal["auto", "fp32", "fp16", "int8"] = "auto"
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
    service: ServiceSettings = Field(default_factory=ServiceSettings)

    inputs: Annotated[tuple[ConfiguredInput, ...], BeforeValidator(listed), NoDecode] = ()
    outputs: Annotated[tuple[Path, ...], BeforeValidator(listed), NoDecode] = ()

    @field_validator("language")
    @classmethod
    def _known_language(cls, language: str | None) -> str | None:
        if language and language.lower() not in LANGUAGES:
            raise ValueError(f"choose from {', '.join(sorted(LANGUAGES))}")
        return language and language.lower()
