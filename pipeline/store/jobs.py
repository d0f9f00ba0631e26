"""Jobs: a file to read or one run of a camera, and how far each has come."""

import json
import os
import secrets
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from sqlite3 import Connection, Row
from typing import Any, Literal, cast

from streamocr.pipeline.read.cursor import START, Cursor, Step
from streamocr.pipeline.records import LANGUAGE, Checkpoint, Error, Record, from_json, to_json
from streamocr.pipeline.sources.progress import Progress
from streamocr.pipeline.store import records
from streamocr.stages.errors import HOST

Kind = Literal["upload", "file", "camera"]
State = Literal["queued", "running", "done", "failed", "cancelled"]

NOT_THE_FILES_FAULT = ("failed", "crashed")
"""Codes after which another try may succeed."""


@dataclass(frozen=True)
class JobSpec:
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
    spec: JobSpec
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
    cursor: Cursor
    crashes: int
    """How often the process died while it ran, since its last progress."""
    error_code: str | None
    error: str | None

    @property
    def active(self) -> bool:
        return self.state in ("queued", "running")


def new_id() -> str:
    return secrets.token_hex(8)


def storable(text: str) -> str:
    """A file's name need not be valid Unicode, and SQLite's text must be."""
    return text.encode(errors="backslashreplace").decode()


def add(db: Connection, spec: JobSpec, id: str | None = None, digest: str | None = None) -> Job:
    db.execute(
        """INSERT INTO jobs
           (id, kind, queue, source, path, options, may_be_stray, keep_upload, digest, state,
            created) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 'queued', ?)""",
        (
            id := id or new_id(),
            spec.kind,
            spec.queue,
            storable(spec.options["name"]),
            spec.path and os.fsencode(spec.path),
            json.dumps(spec.options),
            spec.may_be_stray,
            spec.keep_upload,
            digest,
            time.time(),
        ),
    )
    return _where(db, "id = ?", id)[0]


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


def running(db: Connection) -> list[Job]:
    return _where(db, "state = 'running'")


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


def next_queued(db: Connection, queue: str, after: int) -> Job | None:
    wanted = "state = 'queued' AND queue = ? AND number > ? ORDER BY number LIMIT 1"
    return next(iter(_where(db, wanted, queue, after)), None)


def start(db: Connection, job: Job) -> bool:
    """False if it has been cancelled or removed meanwhile."""
    db.execute(
        "UPDATE jobs SET error_code = NULL, error = NULL WHERE number = ? AND error_code = ?",
        (job.number, HOST),
    )
    update = "UPDATE jobs SET state = 'running' WHERE number = ? AND state IN ('queued', 'running')"
    return bool(db.execute(update, (job.number,)).rowcount)


def put_back(db: Connection, job: Job, cause: str | None = None) -> None:
    """While it waits, it shows the `cause`, which is a fault of the host."""
    update = "UPDATE jobs SET state = 'queued' WHERE number = ? AND state IN ('queued', 'running')"
    if db.execute(update, (job.number,)).rowcount and cause:
        _note(db, job, HOST, cause)


def start_camera(db: Connection, spec: JobSpec) -> Job:
    """A camera has one job, which goes on from where it was stopped.

    A URL that has proved to be a recording keeps its job if that is done, and else starts over.
    """
    for job in _earlier(db, spec, "kind = 'file' AND state != 'running'"):
        if job.state == "done":
            return job
        remove(db, job)
    earlier = _where(db, "kind = 'camera' AND source = ?", storable(spec.options["name"]))
    id = (earlier[0] if earlier else add(db, spec)).id
    update = "UPDATE jobs SET options = ?, state = 'running', ended = NULL WHERE id = ?"
    db.execute(update, (json.dumps(spec.options), id))
    return _where(db, "id = ?", id)[0]


def prove_recording(db: Connection, job: Job) -> None:
    db.execute("UPDATE jobs SET kind = 'file' WHERE number = ?", (job.number,))


def for_content(db: Connection, spec: JobSpec, digest: str) -> Job:
    """A new job, unless this is what the file held when it was last read whole."""
    last = next(iter(_earlier(db, spec, "state = 'done'")), None)
    if last and last.digest == digest:
        return last
    return add(db, spec, digest=digest)


def _earlier(db: Connection, spec: JobSpec, condition: str) -> list[Job]:
    """Jobs for the same thing, the newest first."""
    same = storable(spec.options["name"]), spec.queue, spec.path and os.fsencode(spec.path)
    wanted = f"source = ? AND queue = ? AND path = ? AND {condition} ORDER BY number DESC"
    return _where(db, wanted, *same)


def advance(db: Connection, job: Job, step: Step, progress: Progress | None = None) -> bool:
    """False, with nothing stored, if the job has been cancelled or removed meanwhile."""
    given = [it for it in step.records if not (_is_notice(it) and _has_notice(db, job))]
    error = min((it for it in given if isinstance(it, Error)), key=_is_notice, default=None)
    checkpoint, page = step.cursor or START
    changed = db.execute(
        """UPDATE jobs SET crashes = 0, records = records + ?, checkpoint = ?, next_page = ?,
           done = coalesce(?, done), total = coalesce(?, total), unit = coalesce(?, unit)
           WHERE number = ? AND state = 'running'""",
        (
            sum(record.type != "open" for record in given),
            checkpoint and to_json(checkpoint),
            page + 1 if page else None,
            *((progress.done, progress.total, progress.unit) if progress else (None,) * 3),
            job.number,
        ),
    )
    if changed.rowcount:
        records.append(db, job.number, given)
        if error:
            _note(db, job, error.code, error.message)
    return bool(changed.rowcount)


def _note(db: Connection, job: Job, code: str, message: str) -> None:
    """A job shows its first error."""
    db.execute(
        """UPDATE jobs SET error_code = ?, error = ?
           WHERE number = ? AND (error_code IS NULL OR error_code = ?)""",
        (code, storable(message), job.number, LANGUAGE if code != HOST else None),
    )


def _is_notice(record: Record) -> bool:
    """It fails no job, and is stored once for each."""
    return isinstance(record, Error) and record.code == LANGUAGE


def _has_notice(db: Connection, job: Job) -> bool:
    return any(map(_is_notice, records.errors(db, job.number)))


def finish(db: Connection, job: Job, last: Step, progress: Progress | None = None) -> bool:
    if is_running := advance(db, job, last, progress):
        db.execute(
            """UPDATE jobs SET ended = :now,
               state = iif(error_code != :notice, 'failed', 'done'),
               done = iif(error_code != :notice, done, coalesce(total, done))
               WHERE number = :job""",
            {"now": time.time(), "notice": LANGUAGE, "job": job.number},
        )
    return is_running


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


def _where(db: Connection, condition: str, *values: object) -> list[Job]:
    return [_job(row) for row in db.execute(f"SELECT * FROM jobs WHERE {condition}", values)]


def _job(row: Row) -> Job:
    fields = dict(row)
    path, checkpoint = fields.pop("path"), fields.pop("checkpoint")
    spec = JobSpec(
        fields.pop("kind"),
        fields.pop("queue"),
        json.loads(fields.pop("options")),
        path and Path(os.fsdecode(path)),
        bool(fields.pop("may_be_stray")),
        bool(fields.pop("keep_upload")),
    )
    page = (fields.pop("next_page") or 1) - 1  # stored from 1
    cursor = Cursor(cast(Checkpoint, checkpoint and from_json(checkpoint)), page)
    return Job(spec=spec, cursor=cursor, **fields)
