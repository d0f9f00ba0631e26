"""streamocr: video, images and PDFs to text with boxes and times."""

from pipeline.api import Pipeline
from pipeline.metrics import Stats
from pipeline.records import Checkpoint, Error, Frame, Line, Open, Record, Span, from_json, to_json
from pipeline.streaming import RecordStream
from stages.errors import (
    ConfigError,
    DeviceLostError,
    InputError,
    ModelError,
    SetupError,
    StreamOCRError,
)

__all__ = [
    "Checkpoint",
    "ConfigError",
    "DeviceLostError",
    "Error",
    "Frame",
    "InputError",
    "Line",
    "ModelError",
    "Open",
    "Pipeline",
    "Record",
    "RecordStream",
    "SetupError",
    "Span",
    "Stats",
    "StreamOCRError",
    "from_json",
    "to_json",
]
