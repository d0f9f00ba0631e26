"""streamocr: video, images and PDFs to text with boxes and times."""

from importlib import import_module
from typing import TYPE_CHECKING

from streamocr.stages.errors import (
    ConfigError,
    DeviceError,
    DeviceLostError,
    InputError,
    ModelError,
    SetupError,
    StreamOCRError,
)

if TYPE_CHECKING:
    from streamocr.pipeline.api import Pipeline
    from streamocr.pipeline.engine.stats import Stats
    from streamocr.pipeline.read.stream import RecordStream
    from streamocr.pipeline.records import (
        Block,
        Checkpoint,
        Error,
        Frame,
        Gap,
        Line,
        Open,
        Record,
        Span,
        Word,
        from_json,
        to_json,
    )
    from streamocr.pipeline.sources.progress import Progress

    __version__: str
else:
    # These names are imported on first use, so that `streamocr --help` loads none of the libraries.
    _HOMES = {
        "Pipeline": "api",
        "Progress": "sources.progress",
        "RecordStream": "read.stream",
        "Stats": "engine.stats",
    }

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version(__name__)
        if name not in __all__:
            raise AttributeError(f"module 'streamocr' has no attribute '{name}'")
        return getattr(import_module(f"streamocr.pipeline.{_HOMES.get(name, 'records')}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "Block",
    "Checkpoint",
    "ConfigError",
    "DeviceError",
    "DeviceLostError",
    "Error",
    "Frame",
    "Gap",
    "InputError",
    "Line",
    "ModelError",
    "Open",
    "Pipeline",
    "Progress",
    "Record",
    "RecordStream",
    "SetupError",
    "Span",
    "Stats",
    "StreamOCRError",
    "Word",
    "from_json",
    "to_json",
]
