"""How one source is read. Its options never change the pipeline that it shares."""

import re
from collections.abc import Iterator

from pydantic import BaseModel, Field

from streamocr.pipeline.config.loading import load_file, merge, validated
from streamocr.pipeline.config.ocr import DetectorSettings, RecognizerSettings
from streamocr.pipeline.config.settings import Settings
from streamocr.pipeline.config.sources import (
    Extent,
    Language,
    PdfSettings,
    SourceOptions,
    VideoSettings,
)
from streamocr.stages.errors import ConfigError
from streamocr.stages.models.catalog import script_of

# `language` is no field of `Extent`, as the names of stored queues depend on the order of fields.
PER_SOURCE = {*Extent.model_fields, "language"}
SECTIONS = PER_SOURCE | {"video", "pdf", "detector", "recognizer"}
# What a source's preset may change. The rest is fixed when the models load.
FOR_ANY_MODEL = re.compile(rf"(video|pdf)\..*|{'|'.join(PER_SOURCE)}")
FOR_OCR = re.compile(r".*\.(megapixels|squeeze|glance|min_score|rotations)")


class ReadOptions(Extent):
    language: Language | None = None
    video: VideoSettings = Field(default_factory=VideoSettings)
    pdf: PdfSettings = Field(default_factory=PdfSettings)
    detector: DetectorSettings = Field(default_factory=DetectorSettings)
    recognizer: RecognizerSettings = Field(default_factory=RecognizerSettings)
    given: SourceOptions = Field(default_factory=SourceOptions)
    pictures: bool = False


def read_options(settings: Settings, given: SourceOptions, *, check: bool = True) -> ReadOptions:
    """The settings, then the preset, then the other options. It may read a preset's file."""
    values = {key: getattr(settings, key) for key in SECTIONS}
    if given.preset:
        preset = load_file(given.preset)
        if check and (keys := sorted(_fixed_keys(preset, settings, settings.reads_text))):
            raise ConfigError(
                f"preset {given.preset}: one source cannot change {', '.join(keys)}; "
                "use it as the config of the whole pipeline"
            )
        own = preset.model_dump(include=SECTIONS, exclude_unset=True)
        values = merge(settings.model_dump(include=SECTIONS), own)
    values |= given.model_dump(include=PER_SOURCE, exclude_none=True)
    if check and (values["roi"] or values["ignore"]) and not settings.reads_text:
        raise ConfigError("roi and ignore are for OCR, and these scopes hold another model")
    return validated(ReadOptions, values | {"given": given}, "stream")


def other_languages(settings: Settings) -> list[str | None]:
    """One for each recogniser that only some of the configured inputs need."""
    named = (read_options(settings, entry, check=False).language for entry in settings.inputs)
    by_script = {script_of(language): language for language in named}
    by_script.pop(script_of(settings.language), None)
    return list(by_script.values()) if settings.reads_text else []


def _fixed_keys(preset: BaseModel, shared: BaseModel, ocr: bool, at: str = "") -> Iterator[str]:
    for name in preset.model_fields_set:
        key, wanted, present = at + name, getattr(preset, name), getattr(shared, name)
        if isinstance(wanted, BaseModel):
            yield from _fixed_keys(wanted, present, ocr, f"{key}.")
        elif wanted != present and not (
            FOR_ANY_MODEL.fullmatch(key) or (ocr and FOR_OCR.fullmatch(key))
        ):
            yield key
