"""Which files have been read, so that each is read once, and again only if its content changes."""

import hashlib
import os
import re
import stat
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple

import anyio

from pipeline.sources.inputs import Source
from pipeline.sources.urls import Url
from pipeline.store import jobs
from pipeline.store.jobs import Job, Order
from pipeline.store.store import Store

CHUNK = 1 << 20


class Version(NamedTuple):
    stamp: str
    size: int = 0
    digest: str = ""


def key_of(source: Source) -> Path:
    """A URL's name leaves out its query, which may be all that tells it from another."""
    if isinstance(url := source.content, Url):
        return Path(f"{url}#{short_digest(re.sub('//[^/]*@', '//', url.secret))}")
    path = source.content if isinstance(source.content, Path) else Path(source.name)
    return Path(os.path.realpath(path.parent), path.name)


def short_digest(text: str) -> str:
    return hashlib.sha256(jobs.storable(text).encode()).hexdigest()[:16]


def stamp_of(path: Path) -> str:
    """Differs whenever the content may. Empty for anything but a file."""
    with suppress(OSError):
        status = path.stat()
        if stat.S_ISREG(status.st_mode):
            return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return ""


async def enrol(store: Store, order: Order) -> Job | None:
    """The job for the file as it is now. None if it had one, which has been removed."""
    assert order.path
    old, job = await store.read(known, order.queue, order.path)
    if old and old.stamp == await anyio.to_thread.run_sync(stamp_of, order.path):
        return job
    new, grown = await anyio.to_thread.run_sync(_examine, order.path, old)
    return await store.insist(_replace, order, new, grown)


async def has_changed(store: Store, order: Order) -> bool:
    """Whether other content has taken the place of what was enrolled."""
    assert order.path
    old, _ = await store.read(known, order.queue, order.path)
    if not old or await anyio.to_thread.run_sync(stamp_of, order.path) in ("", old.stamp):
        return False
    new, _ = await anyio.to_thread.run_sync(_examine, order.path, None)
    return new.digest != old.digest


def known(db: Connection, queue: str, path: Path) -> tuple[Version | None, Job | None]:
    query = "SELECT stamp, size, digest, job FROM files WHERE queue = ? AND path = ?"
    for *version, job in db.execute(query, (queue, os.fsencode(path))).fetchall():
        return Version(*version), jobs.numbered(db, job)
    return None, None


def is_in_another_queue(db: Connection, queue: str, path: Path) -> bool:
    query = "SELECT 1 FROM files WHERE queue != ? AND path = ? AND job IS NOT NULL"
    return bool(db.execute(query, (queue, os.fsencode(path))).fetchall())


def unknown(db: Connection, queue: str, stamps: Mapping[Path, str]) -> list[Path]:
    """Those that were not enrolled with the stamp that they have now."""
    query = "SELECT 1 FROM files WHERE queue = ? AND path = ? AND stamp = ?"
    return [
        path
        for path, stamp in stamps.items()
        if not db.execute(query, (queue, os.fsencode(path), stamp)).fetchall()
    ]


def forget(db: Connection, job: Job) -> None:
    """Removes the job, and lets its file be read afresh."""
    db.execute("DELETE FROM files WHERE job = ?", (job.number,))
    jobs.remove(db, job)


def without_job(db: Connection, after: int, limit: int) -> list[tuple[int, Path]]:
    query = "SELECT rowid, path FROM files WHERE job IS NULL AND rowid > ? ORDER BY rowid LIMIT ?"
    return [(row, Path(os.fsdecode(path))) for row, path in db.execute(query, (after, limit))]


def drop(db: Connection, rows: list[int]) -> None:
    db.executemany("DELETE FROM files WHERE rowid = ? AND job IS NULL", [(row,) for row in rows])


def _examine(path: Path, old: Version | None) -> tuple[Version, bool]:
    """The version now, and whether the old one was only its beginning."""
    stamp, digest, size, grown = stamp_of(path), hashlib.sha256(), 0, False
    old_size = old.size if old else 0
    if not stamp:
        return Version(stamp), False
    try:
        with path.open("rb") as file:
            while chunk := file.read(min(CHUNK, old_size - size) if size < old_size else CHUNK):
                anyio.from_thread.check_cancelled()
                if old and size == old_size:
                    grown = digest.hexdigest() == old.digest
                digest.update(chunk)
                size += len(chunk)
    except OSError:  # its job will say why
        return Version(stamp), False
    return Version(stamp, size, digest.hexdigest()), grown


def _replace(db: Connection, order: Order, new: Version, grown: bool) -> Job | None:
    assert order.path
    old, job = known(db, order.queue, order.path)
    if not old or old.digest != new.digest or (job and job.state == "failed"):
        # Half of a file, or a mix of two, leaves no records beside those of the whole.
        if job and (grown or job.active or job.state == "failed"):
            jobs.remove(db, job)
        job = jobs.for_content(db, order, new.digest)
    db.execute(
        "INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?)",
        (order.queue, os.fsencode(order.path), *new, job and job.number),
    )
    return job
