"""What the pipeline gives: frozen objects, each of which is also one line of JSON."""

import dataclasses
import json
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from functools import cache
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from pydantic import Field, InstanceOf, JsonValue, TypeAdapter
from pydantic.json_schema import SkipJsonSchema

from streamocr.stages.ocr.geometry import Quad

Point: TypeAlias = tuple[int, int]
Box: TypeAlias = tuple[Point, ...]


def box_of(quad: Quad) -> Box:
    return tuple((max(round(x), 0), max(round(y), 0)) for x, y in quad.tolist())


@dataclass(frozen=True, slots=True)
class Word:
    text: str
    score: float
    box: Box


@dataclass(frozen=True, slots=True)
class Line:
    text: str
    score: float
    box: Box
    words: tuple[Word, ...] | None = None
    """Only with the `words` option."""


@dataclass(frozen=True, slots=True)
class Block:
    """Lines that belong together. A word that was split over two of them is whole in `text`."""

    kind: Literal["heading", "paragraph", "table"]
    text: str
    lines: tuple[int, ...]
    """Indices into the frame's `lines`."""
    rows: tuple[tuple[str, ...], ...] | None = None
    """A table's cells, with "" for an empty one."""


@dataclass(frozen=True, slots=True)
class Frame:
    """An image, a page, or one moment of a video, with its lines in reading order."""

    source: str
    index: int
    time: float | None
    width: int
    height: int
    lines: tuple[Line, ...]
    type: Literal["frame"] = "frame"
    _: KW_ONLY
    blocks: tuple[Block, ...] | None = None
    """Only for an image or a page."""
    unread: tuple[Box, ...] | None = None
    """The lines of an image or a page that are in a script which the recogniser cannot read."""
    warning: str | None = None
    """Says so, for `Pipeline.read`. A stream gives one `Error` for the whole source instead."""
    result: JsonValue = None
    """What `scopes` that hold another model made of the picture."""
    shown_at: datetime | None = None
    picture: SkipJsonSchema[InstanceOf[np.ndarray[Any, Any]] | None] = field(
        default=None, compare=False, repr=False
    )
    """The RGB pixels that the boxes refer to. Only with the `pictures` option, and not in JSON."""

    @property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines)


@dataclass(frozen=True, slots=True)
class Span:
    """One appearance of one line. `end` is when the first frame without it is shown."""

    source: str
    id: int
    start: float
    end: float
    text: str
    score: float
    box: Box
    path: tuple[Point, Point]
    """Its centre on its first frame and on its last."""
    type: Literal["span"] = "span"
    _: KW_ONLY
    frame_size: tuple[int, int] | None = None
    """The width and height of the picture that `box` refers to."""
    started_at: datetime | None = None
    ended_at: datetime | None = None


@dataclass(frozen=True, slots=True)
class Open:
    """A line has appeared. Its `Span` follows with the same `id`, and perhaps a better reading."""

    source: str
    id: int
    start: float
    text: str
    score: float
    box: Box
    type: Literal["open"] = "open"
    _: KW_ONLY
    started_at: datetime | None = None


@dataclass(frozen=True, slots=True)
class Gap:
    """An outage of a live source, from its last frame before to its first frame after."""

    source: str
    start: float
    end: float
    reason: str
    type: Literal["gap"] = "gap"
    _: KW_ONLY
    started_at: datetime | None = None
    ended_at: datetime | None = None


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """Every span that starts before `time` has been given, or is listed here as known so far.

    `spans` have had their `Open` record. `pending` ones have not, and may yet be left out.
    """

    source: str
    time: float
    spans: tuple[Span, ...]
    pending: tuple[Span, ...]
    next_id: int
    namesakes: int = 0
    """How many earlier videos of the stream had the same `source`."""
    type: Literal["checkpoint"] = "checkpoint"
    _: KW_ONLY
    shown_at: datetime | None = None
    state: str | None = None
    """What else the reading needs to go on exactly as it would have. It has no fixed format."""


@dataclass(frozen=True, slots=True)
class Error:
    source: str
    code: str
    message: str
    type: Literal["error"] = "error"


Record: TypeAlias = Frame | Span | Open | Gap | Checkpoint | Error
UPDATES = (Open, Checkpoint)  # given only to those who ask
LANGUAGE = "language"  # the code of the one `Error` after which a source is still read whole


def language_error(source: str, language: str | None) -> Error:
    recogniser = f"recogniser for '{language}'" if language else "default recogniser"
    message = (
        f"text in a script that the {recogniser} cannot read is left out; "
        "set `language`, for example to ru, ko or ar (none reads Vietnamese)"
    )
    return Error(source, LANGUAGE, message)


def to_json(record: Record) -> str:
    """One line, safe to print: all that a terminal or a line splitter acts on is escaped."""
    text = json.dumps({"type": record.type, **_plain(record)}, ensure_ascii=False, default=_plain)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in text)


def from_json(line: str | bytes) -> Record:
    """The record that `to_json` wrote, such as a stored checkpoint."""
    return _adapter().validate_python(json.loads(line))


def _plain(value: Any) -> Any:
    """Fields that only an option or a live source fills are left out while they are empty."""
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds")
    items = ((each, getattr(value, each.name)) for each in dataclasses.fields(value))
    given = ((each, item) for each, item in items if item is not None or each.default is not None)
    return {each.name: item for each, item in given if each.repr}


@cache
def _adapter() -> TypeAdapter[Record]:
    return TypeAdapter(Annotated[Record, Field(discriminator="type")])
