"""Substring search in any script.

The index holds trigrams, which find words of three characters or more. Most Chinese words are
shorter, so each text is indexed a second time with its characters set apart: in " 站 台 ", one
character and two neighbours are both a trigram.
"""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from sqlite3 import Connection, Row

from streamocr.pipeline.records import Box, Frame, Line, Open, Record, Span, from_json
from streamocr.stages.errors import ConfigError
from streamocr.stages.ocr.layout.wording import is_split

LONGEST_QUERY = 200


@dataclass(frozen=True)
class Hit:
    """A span, or the lines of a frame that hold any of the words."""

    number: int
    """Pass the last one as `before` to get older hits."""
    job: str
    source: str
    text: str
    boxes: tuple[Box, ...]
    page: int | None = None
    """Of a still, from 1."""
    time: float | None = None
    """Seconds into a video."""
    end: float | None = None
    shown_at: datetime | None = None
    """For a camera."""


def fold(text: str) -> str:
    """Case, width and accents make no difference: OCR and keyboards disagree about all three."""
    parts = unicodedata.normalize("NFKD", text).casefold()
    bare = "".join(char for char in parts if not "\u0300" <= char <= "\u036f")
    composed = unicodedata.normalize("NFC", bare)
    return " ".join("".join(c if c.isprintable() else " " for c in composed).split())


def folded_text(record: Record) -> str | None:
    """It is stored beside the record, as the index can only forget the very text it was given."""
    if not isinstance(record, Frame | Span | Open):
        return None
    joins = [join for _, join in _joins(record)] if isinstance(record, Frame) else []
    return fold("\n".join([record.text, *joins])) or None


def _joins(frame: Frame) -> Iterator[tuple[tuple[int, int], str]]:
    """Each word that was split over two lines, whole, after the numbers of those lines."""
    for block in frame.blocks or ():
        for upper, lower in pairwise(block.lines):
            head = frame.lines[upper].text.rpartition(" ")[2]
            tail = frame.lines[lower].text.partition(" ")[0]
            # The hyphen may be the word's own, as in "well-known".
            forms = [head + tail, head[:-1] + tail] if is_split(head) else [head + tail]
            if any(form in block.text for form in forms):
                yield (upper, lower), " ".join(forms)


def index(db: Connection, number: int | None, folded: str | None) -> None:
    if folded:
        insert = "INSERT INTO trigrams (rowid, folded, spaced) VALUES (?, ?, ?)"
        db.execute(insert, (number, folded, _spaced(folded)))


def unindex(db: Connection, number: int, folded: str | None) -> None:
    if folded:
        delete = "INSERT INTO trigrams (trigrams, rowid, folded, spaced) VALUES ('delete', ?, ?, ?)"
        db.execute(delete, (number, folded, _spaced(folded)))


def find(db: Connection, query: str, limit: int, before: int | None = None) -> list[Hit]:
    """The newest records that hold every word of `query`, in which nothing is syntax."""
    if len(query) > LONGEST_QUERY:
        raise ConfigError(f"a search may have {LONGEST_QUERY} characters at most")
    words = set(fold(query).split())
    if not words:
        return []
    rows = db.execute(
        f"""SELECT records.number, json, id, source FROM trigrams
            CROSS JOIN records ON records.number = trigrams.rowid
            CROSS JOIN jobs ON jobs.number = records.job
            WHERE trigrams MATCH :words {"" if before is None else "AND trigrams.rowid < :before"}
            ORDER BY trigrams.rowid DESC LIMIT :limit""",
        {"words": " AND ".join(map(_term, words)), "before": before, "limit": limit},
    )
    return [_hit(row, words) for row in rows]


def _spaced(folded: str) -> str:
    """Set apart by tabs, which folded text never holds, so the two columns share no trigram."""
    return "\t" + "\t".join(folded) + "\t"


def _term(word: str) -> str:
    trigrams = _spaced(word) if len(word) == 1 else "\t".join(word) if len(word) == 2 else word
    return '"' + trigrams.replace('"', '""') + '"'


def _holding(frame: Frame, words: set[str]) -> list[Line]:
    texts = [fold(line.text) for line in frame.lines]
    numbers = {at for at, text in enumerate(texts) if any(word in text for word in words)}
    for pair, join in _joins(frame):
        if any(word in fold(join) and all(word not in texts[at] for at in pair) for word in words):
            numbers.update(pair)
    return [frame.lines[at] for at in sorted(numbers)]


def _hit(row: Row, words: set[str]) -> Hit:
    record, origin = from_json(row["json"]), (row["number"], row["id"], row["source"])
    if isinstance(record, Frame):
        lines = _holding(record, words)
        text, boxes = "\n".join(line.text for line in lines), tuple(line.box for line in lines)
        page = record.index + 1 if record.time is None else None
        return Hit(*origin, text, boxes, page, record.time, None, record.shown_at)
    assert isinstance(record, Span | Open)
    end = record.end if isinstance(record, Span) else None
    return Hit(*origin, record.text, (record.box,), None, record.start, end, record.started_at)
