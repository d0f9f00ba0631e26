"""Stored records, numbered in the order of their arrival."""

import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from sqlite3 import Connection, Row
from typing import NamedTuple, cast

from streamocr.pipeline.records import Open, Record, Span, from_json, to_json
from streamocr.pipeline.store import search

AT_ONCE = 500  # no query holds the file, or the writer, for long
LAST = 2**63 - 1


class Stored(NamedTuple):
    number: int
    json: str


def append(db: Connection, job: int, records: Iterable[Record]) -> None:
    """An `Open` is found by a search until its `Span` takes its place."""
    for record in records:
        if isinstance(record, Span):
            _close(db, job, record.id)
        folded = search.folded_text(record)
        number = db.execute(
            "INSERT INTO records (job, stored, json, folded, open_id) VALUES (?, ?, ?, ?, ?)",
            (job, time.time(), to_json(record), folded, _open_id(record)),
        ).lastrowid
        search.index(db, number, folded)


def latest_number(db: Connection) -> int:
    (row,) = db.execute("SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'records'")
    return int(row[0])


def after(db: Connection, number: int, job: int | None = None) -> list[Stored]:
    """The next few, of one job or of all."""
    rows = db.execute(
        f"""SELECT number, json FROM records WHERE number > :number
            {"AND job = :job" if job else ""} ORDER BY number LIMIT {AT_ONCE}""",
        {"number": number, "job": job},
    )
    return [Stored(*row) for row in rows]


def latest(db: Connection, job: int, limit: int) -> list[Record]:
    query = "SELECT json FROM records WHERE job = ? ORDER BY number DESC LIMIT ?"
    return [from_json(row["json"]) for row in db.execute(query, (job, limit))]


def of_job(db: Connection, job: int) -> Iterator[Record]:
    number = 0
    while some := after(db, number, job):
        yield from (from_json(stored.json) for stored in some)
        number = some[-1].number


def errors(db: Connection, job: int) -> list[Record]:
    query = """SELECT json FROM records WHERE job = ? AND json LIKE '{"type": "error"%'"""
    return [from_json(row["json"]) for row in db.execute(query, (job,))]


def still_open(db: Connection, job: int) -> list[Open]:
    rows = db.execute(
        """SELECT json FROM records INDEXED BY open_records
           WHERE job = ? AND open_id IS NOT NULL ORDER BY open_id""",
        (job,),
    )
    return [cast(Open, from_json(row["json"])) for row in rows]


def closed(line: Open, last_seen: float) -> Span:
    end = max(last_seen, line.start)
    x, y = (round(sum(values) / len(line.box)) for values in zip(*line.box, strict=True))
    return Span(
        *(line.source, line.id, line.start, end, line.text, line.score, line.box),
        path=((x, y), (x, y)),
        started_at=line.started_at,
        ended_at=line.started_at and line.started_at + timedelta(seconds=end - line.start),
    )


def remove(db: Connection, job: int) -> bool:
    """Removes a few of the job's records. False if it had none."""
    query = f"SELECT number, folded FROM records WHERE job = ? LIMIT {AT_ONCE}"
    return _remove(db, db.execute(query, (job,)).fetchall())


def expire(db: Connection, job: int, moment: float) -> bool:
    """Removes a few that were stored before `moment`, but no line that is still on screen."""
    query = f"""SELECT number, folded FROM (
                SELECT * FROM records WHERE job = ? AND open_id IS NULL
                ORDER BY number LIMIT {AT_ONCE}) WHERE stored < ?"""
    return _remove(db, db.execute(query, (job, moment)).fetchall())


def _remove(db: Connection, rows: list[Row]) -> bool:
    for number, folded in rows:
        search.unindex(db, number, folded)
        db.execute("DELETE FROM records WHERE number = ?", (number,))
    return bool(rows)


def _open_id(record: Record) -> int | None:
    return record.id if isinstance(record, Open) else None


def _close(db: Connection, job: int, id: int) -> None:
    query = "SELECT number, folded FROM records WHERE job = ? AND open_id = ?"
    for number, folded in db.execute(query, (job, id)).fetchall():
        search.unindex(db, number, folded)
        db.execute("UPDATE records SET folded = NULL, open_id = NULL WHERE number = ?", (number,))
