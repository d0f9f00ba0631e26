"""What travels to a worker, which may share neither files nor models with the driver."""

import hashlib
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.config import validated
from pipeline.plan import ocr_files
from pipeline.settings import Settings
from pipeline.settings.sources import Extent
from stages.models.catalog import LANGUAGES
from stages.models.dictionary import DESCRIPTION

SAMPLE_BYTES = 64 * 1024


class Outfit(NamedTuple):
    """All that a worker needs to open its pipeline."""

    settings: dict[str, Any]
    models: dict[str, bytes]
    """By their paths within a models folder."""


def outfit_for(settings: Settings, **overrides: object) -> Outfit:
    """Only what the user set goes along: a worker has a cache folder and defaults of its own."""
    given = settings.model_dump(exclude_unset=True, exclude={"inputs", "outputs", "service"})
    absolute = validated(Settings, given | overrides, "--ray", Path.cwd())
    script = LANGUAGES[settings.language] if settings.language else ""
    models = {}
    for role, path in ocr_files(settings).items():
        folder = f"{role} {script}" if role == "recognizer" and script else role
        models[f"{folder}/inference{path.suffix}"] = path.read_bytes()
        if (description := path.with_name(DESCRIPTION)).exists():
            models[f"{folder}/{DESCRIPTION}"] = description.read_bytes()
    return Outfit(absolute.model_dump(exclude_unset=True), models)


def preset_of(settings: Settings) -> str:
    """How a source is to be read, as the text of a preset that names no other file."""
    return settings.model_dump_json(include={"video", *Extent.model_fields})


class Fingerprint(NamedTuple):
    """Tells a shared file from another that only has the same path."""

    path: Path
    size: int
    modified: int
    digest: bytes

    @classmethod
    def of(cls, path: Path) -> "Fingerprint":
        with path.open("rb") as file:
            digest = hashlib.sha256(file.read(SAMPLE_BYTES)).digest()
        status = path.stat()
        return cls(path.resolve(), status.st_size, status.st_mtime_ns, digest)

    def is_here(self) -> bool:
        try:
            return self.path.is_file() and Fingerprint.of(self.path)[1:] == self[1:]
        except OSError:
            return False
