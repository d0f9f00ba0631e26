"""What the pipeline gives: frozen objects, each of which is also one line of JSON."""

import dataclasses
import json
from dataclasses import dataclass
from typing import Annotated, Literal, TypeAlias

from pydantic import Field, TypeAdapter

from stages.ocr.geometry import Quad

Point: TypeAlias = tuple[int, int]
Box: TypeAlias = tuple[Point, ...]


def box_of(quad: Quad) -> Box:
    return tuple((max(round(x), 0), max(round(y), 0)) for x, y in quad.tolist())


@dataclass(frozen=True, slots=True)
class Line:
    text: str
    score: float
    box: Box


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


@dataclass(frozen=True, slots=True)
class Error:
    source: str
    code: str
    message: str
    type: Literal["error"] = "error"


Record: TypeAlias = Frame | Span | Open | Checkpoint | Error
UPDATES = (Open, Checkpoint)  # given only to those who ask


def to_json(record: Record) -> str:
    """One line, safe to print: all that a terminal or a line splitter acts on is escaped."""
    text = json.dumps({"type": record.type, **dataclasses.asdict(record)}, ensure_ascii=False)
    return "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in text)


def from_json(line: str | bytes) -> Record:
    """The record that `to_json` wrote, such as a stored checkpoint."""
    adapter: TypeAdapter[Record] = TypeAdapter(Annotated[Record, Field(discriminator="type")])
    return adapter.validate_python(json.loads(line))
