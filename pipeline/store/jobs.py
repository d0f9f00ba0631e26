"""Jobs: a file to read or one run of a camera, and how far each has come."""

import json
import os
import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from sqlite3 import Connection, Row
from typing import Any, Literal, NamedTuple, cast

from pipeline.records import Checkpoint, Error, Record, from_json, to_json
from pipeline.sources.progress import Progress
from pipeline.store import records

Kind = Literal["upload", "file", "camera"]
State = Literal["queued", "running", "done", "failed", "cancelled"]

MOST_CRASHES = 5


@dataclass(frozen=True)
class Order:
    """What to read, and how. `options` are those of `Pipeline.stream`, with `name`."""

    kind: Kind
    queue: str
    """Jobs wait in line only behind others of the same queue."""
    options: Mapping[str, Any]
    path: Path | None = None
    may_be_stray: bool = False
    keep_upload: bool = False


@dataclass(frozen=True)
class Job:
    number: int
    id: str
    order: Order
    source: str
    digest: str | None
    """Of the content of a file."""
    state: State
    created: float
    ended: float | None
    done: float
    total: float | None
    unit: str | None
    records: int
    checkpoint: Checkpoint | None
    next_page: int | None
    crashes: int
    error_code: str | None
    error: str | None

    @property
    def active(self) -> bool:
        return self.state in ("queued", "running")


class Step(NamedTuple):
    """Records, and the place from which reading would give only those that follow them."""

    records: Sequence[Record]
    progress: Progress | None = None
    checkpoint: Checkpoint | None = None
    next_page: int | None = None


def new_id() -> str:
    return secrets.token_hex(8)


def storable(text: str) -> str:
    """A file's name need not be valid Unicode, and SQLite's text must be."""
    return text.encode(errors="backslashreplace").decode()


def add(db: Connection, order: Order, id: str | None = None) -> Job:
    (row,) = db.execute(
        """INSERT INTO jobs
           (id, kind, queue, source, path, options, may_be_stray, keep_upload, state, created)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?, 'queued', ?) RETURNING *""",
        (
            id or new_id(),
            order.kind,
            order.queue,
            storable(order.options["name"]),
            order.path and os.fsencode(order.path),
            json.dumps(order.options),
            order.may_be_stray,
            order.keep_upload,
            time.time(),
        ),
    )
    return _job(row)


def get(db: Connection, id: str) -> Job | None:
    return next(iter(_where(db, "id = ?", storable(id))), None)


def numbered(db: Connection, number: int | None) -> Job | None:
    return next(iter(_where(db, "number = ?", number)), None)


def newest(
    db: Connection, limit: int, state: State | None = None, before: Job | None = None
) -> list[Job]:
    wanted = """number < ? AND state = coalesce(?, state) AND kind != 'camera'
                ORDER BY number DESC LIMIT ?"""
    return _where(db, wanted, before.number if before else records.LAST, state, limit)


def each(db: Connection, source: str | None = None) -> Iterator[Job]:
    """The oldest first."""
    wanted = f"number > ? AND source = coalesce(?, source) ORDER BY number LIMIT {records.AT_ONCE}"
    number = 0
    while some := _where(db, wanted, number, source and storable(source)):
        yield from some
        number = some[-1].number


def ended_before(db: Connection, moment: float, limit: int) -> list[Job]:
    return _where(db, "ended < ? LIMIT ?", moment, limit)


def waiting(db: Connection, queue: str | None = None) -> dict[str, int]:
    """How many files are queued, and how many are being read."""
    rows = db.execute(
        """SELECT state, count(*) FROM jobs WHERE state IN ('queued', 'running')
           AND kind != 'camera' AND queue = coalesce(?, queue) GROUP BY state""",
        (queue,),
    )
    return {"queued": 0, "running": 0} | dict(map(tuple, rows))


def queues(db: Connection) -> set[str]:
    return {queue for (queue,) in db.execute("SELECT queue FROM jobs WHERE state = 'queued'")}


def next_in_line(db: Connection, queue: str) -> Job | None:
    """Jobs that were running at a crash take turns, so that only the culprit is failed."""
    wanted = """state = 'queued' AND queue = ? AND NOT (crashes AND EXISTS (
                SELECT * FROM jobs WHERE state = 'running' AND crashes)) ORDER BY number LIMIT 1"""
    return next(iter(_where(db, wanted, queue)), None)


def claim(db: Connection, queue: str) -> Job | None:
    job = next_in_line(db, queue)
    return job and start(db, job)


def start(db: Connection, job: Job) -> Job:
    update = "UPDATE jobs SET state = 'running', ended = NULL WHERE number = ? RETURNING *"
    (row,) = db.execute(update, (job.number,))
    return _job(row)


def start_camera(db: Connection, options: Mapping[str, Any], key: Path | None = None) -> Job:
    """A camera has one job, which goes on from where it was stopped.

    A URL that has proved to be a recording keeps its job if that is done, and else starts over.
    """
    order = Order("camera", "cameras", options, key)
    for job in _earlier(db, order, "kind = 'file' AND state != 'running'"):
        if job.state == "done":
            return job
        remove(db, job)
    stopped = "kind = 'camera' AND source = ? AND state != 'running'"
    for job in _where(db, stopped, storable(options["name"])):
        db.execute("UPDATE jobs SET options = ? WHERE id = ?", (json.dumps(options), job.id))
        return start(db, job)
    return start(db, add(db, order))


def prove_recording(db: Connection, job: Job) -> None:
    db.execute("UPDATE jobs SET kind = 'file' WHERE number = ?", (job.number,))


def for_content(db: Connection, order: Order, digest: str) -> Job:
    """A new job, unless this is what the file held when it was last read whole."""
    last = next(iter(_earlier(db, order, "state = 'done'")), None)
    if last and last.digest == digest:
        return last
    job = add(db, order)
    db.execute("UPDATE jobs SET digest = ? WHERE number = ?", (digest, job.number))
    return replace(job, digest=digest)


def _earlier(db: Connection, order: Order, condition: str) -> list[Job]:
    """Jobs for the same thing, the newest first."""
    same = storable(order.options["name"]), order.queue, order.path and os.fsencode(order.path)
    wanted = f"source = ? AND queue = ? AND path = ? AND {condition} ORDER BY number DESC"
    return _where(db, wanted, *same)


def advance(db: Connection, job: Job, step: Step) -> bool:
    """False, with nothing stored, if the job has been cancelled or removed meanwhile."""
    error = next((record for record in step.records if isinstance(record, Error)), None)
    progress = step.progress
    changed = db.execute(
        """UPDATE jobs SET crashes = 0, records = records + ?, checkpoint = ?, next_page = ?,
           done = coalesce(?, done), total = coalesce(?, total), unit = coalesce(?, unit),
           error_code = coalesce(error_code, ?), error = coalesce(error, ?)
           WHERE number = ? AND state = 'running'""",
        (
            sum(record.type != "open" for record in step.records),
            step.checkpoint and to_json(step.checkpoint),
            step.next_page,
            *((progress.done, progress.total, progress.unit) if progress else (None,) * 3),
            *((error.code, storable(error.message)) if error else (None,) * 2),
            job.number,
        ),
    )
    if changed.rowcount:
        records.append(db, job.number, step.records)
    return bool(changed.rowcount)


def finish(db: Connection, job: Job, last: Step) -> None:
    if advance(db, job, last):
        db.execute(
            """UPDATE jobs SET ended = ?, state = iif(error IS NULL, 'done', 'failed'),
               done = iif(error IS NULL, coalesce(total, done), done) WHERE number = ?""",
            (time.time(), job.number),
        )


def _stop_camera(db: Connection, job: Job) -> None:
    """Lines that were on screen end when the camera was last heard from."""
    spans = [records.closed(line, job.done) for line in records.still_open(db, job.number)]
    db.execute("UPDATE jobs SET error = NULL, error_code = NULL WHERE id = ?", (job.id,))
    finish(db, job, Step(spans, checkpoint=job.checkpoint))


def cancel(db: Connection, job: Job) -> None:
    db.execute(
        """UPDATE jobs SET state = 'cancelled', ended = ?
           WHERE number = ? AND state IN ('queued', 'running')""",
        (time.time(), job.number),
    )


def remove(db: Connection, job: Job) -> None:
    while records.remove(db, job.number):
        pass
    db.execute("DELETE FROM jobs WHERE number = ?", (job.number,))


def set_aside(db: Connection) -> None:
    """At an orderly stop, so that it does not count as a crash."""
    for job in _where(db, "state = 'running' AND kind = 'camera'"):
        _stop_camera(db, job)
    db.execute("UPDATE jobs SET state = 'queued' WHERE state = 'running'")


def recover(db: Connection) -> None:
    """Whatever is running when the store is opened was running when its last writer died."""
    db.execute("UPDATE jobs SET crashes = crashes + 1 WHERE state = 'running'")
    for job in _where(db, "state = 'running' AND crashes >= ?", MOST_CRASHES):
        message = f"the process died {MOST_CRASHES} times in a row while reading it"
        finish(db, job, Step([Error(job.order.options["name"], "crashed", message)]))
    set_aside(db)


def _where(db: Connection, condition: str, *values: object) -> list[Job]:
    return [_job(row) for row in db.execute(f"SELECT * FROM jobs WHERE {condition}", values)]


def _job(row: Row) -> Job:
    fields = dict(row)
    path, checkpoint = fields.pop("path"), fields.pop("checkpoint")
    order = Order(
        fields.pop("kind"),
        fields.pop("queue"),
        json.loads(fields.pop("options")),
        path and Path(os.fsdecode(path)),
        bool(fields.pop("may_be_stray")),
        bool(fields.pop("keep_upload")),
    )
    return Job(
        order=order, checkpoint=cast(Checkpoint, checkpoint and from_json(checkpoint)), **fields
    )
