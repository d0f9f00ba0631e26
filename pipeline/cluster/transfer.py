"""What travels to a worker, which may share neither files nor models with the driver."""

import hashlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from streamocr.pipeline.api import Pipeline
from streamocr.pipeline.config.loading import merge, validated
from streamocr.pipeline.config.options import other_languages
from streamocr.pipeline.config.settings import Settings
from streamocr.pipeline.engine.plan import ocr_files
from streamocr.stages.errors import ModelError
from streamocr.stages.models.cache import fingerprint, publish
from streamocr.stages.models.dictionary import DESCRIPTION
from streamocr.stages.models.find import find_model, folder_for

SAMPLE_BYTES = 64 * 1024

log = logging.getLogger("streamocr")


class WorkerSetup(NamedTuple):
    settings: dict[str, Any]
    models: dict[str, bytes]
    """By their paths within a models folder."""

    @classmethod
    def of(cls, settings: Settings, **overrides: object) -> "WorkerSetup":
        """Only what the user set goes along: a worker has defaults of its own."""
        given = settings.model_dump(exclude_unset=True, exclude={"inputs", "outputs", "service"})
        absolute = validated(Settings, given | overrides, "--ray", Path.cwd())
        models = {}
        for folder, path in _model_files(settings):
            models[f"{folder}/inference{path.suffix}"] = path.read_bytes()
            if (description := path.with_name(DESCRIPTION)).exists():
                models[f"{folder}/{DESCRIPTION}"] = description.read_bytes()
        return cls(absolute.model_dump(exclude_unset=True), models)

    def pipeline(self) -> Pipeline:
        """The models stay in the worker's cache, as a lane may have to load its own again."""
        digests = {name: hashlib.sha256(it).digest() for name, it in self.models.items()}
        folder = Pipeline(**self.settings).settings.cache_dir / "models" / fingerprint(digests)
        for name, content in self.models.items():
            if not (folder / name).exists():
                publish(folder / name, content)
        return Pipeline(**merge(self.settings, {"models": folder}))


def _model_files(settings: Settings) -> Iterator[tuple[str, Path]]:
    """A recogniser that is missing fails only its own inputs, on the workers."""
    for role, path in ocr_files(settings).items():
        yield folder_for(role, settings.language), path
    for language in other_languages(settings):
        try:
            path = find_model("recognizer", settings.models, language)
        except ModelError as error:
            log.warning("language '%s': %s", language, error)
        else:
            yield folder_for("recognizer", language), path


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
