"""Every setting, with its default and its limits."""

from typing import Annotated

from platformdirs import user_cache_path
from pydantic import BeforeValidator, Field
from pydantic_settings import NoDecode

from streamocr.pipeline.config.devices import AscendSettings, OnnxRuntimeSettings
from streamocr.pipeline.config.fields import Count, listed
from streamocr.pipeline.config.ocr import DetectorSettings, RecognizerSettings
from streamocr.pipeline.config.paths import LocalPath, TierOrPath
from streamocr.pipeline.config.scopes import ProfileStrings, Scopes
from streamocr.pipeline.config.service import ServiceSettings
from streamocr.pipeline.config.sources import (
    ConfiguredInput,
    Extent,
    Language,
    PdfSettings,
    VideoSettings,
)
from streamocr.stages.devices.cores import usable_cores
from streamocr.stages.devices.protocol import Precision


class Settings(Extent, ProfileStrings):
    device: str = "auto"
    models: TierOrPath = "small"
    precision: Precision = "auto"
    language: Language | None = None
    cache_dir: LocalPath = Field(default_factory=lambda: user_cache_path("streamocr"))

    streams: Count | None = None
    threads: Count | None = None
    slots: Count = 2
    workers: Count = Field(default_factory=lambda: min(max(usable_cores() // 2, 2), 4))
    queue_size: Count = 2
    in_flight: Count | None = None
    batch_deadline: Annotated[float, Field(ge=0, le=10)] = 0.002

    detector: DetectorSettings = Field(default_factory=DetectorSettings)
    recognizer: RecognizerSettings = Field(default_factory=RecognizerSettings)
    video: VideoSettings = Field(default_factory=VideoSettings)
    pdf: PdfSettings = Field(default_factory=PdfSettings)
    service: ServiceSettings = Field(default_factory=ServiceSettings)
    ascend: AscendSettings = Field(default_factory=AscendSettings)
    onnxruntime: OnnxRuntimeSettings = Field(default_factory=OnnxRuntimeSettings)
    scopes: Scopes = ()

    inputs: Annotated[tuple[ConfiguredInput, ...], BeforeValidator(listed), NoDecode] = ()
    outputs: Annotated[tuple[LocalPath, ...], BeforeValidator(listed), NoDecode] = ()

    @property
    def reads_text(self) -> bool:
        """False if the scopes hold something other than OCR."""
        return all(scope.is_ocr for scope in self.scopes)
