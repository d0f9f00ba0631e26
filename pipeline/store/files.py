"""Which files have been read, so that each is read once, and again only if its content changes."""

import hashlib
import os
import re
import stat
from collections.abc import Generator, Mapping
from contextlib import suppress
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple

from streamocr.pipeline.sources.inputs import Source
from streamocr.pipeline.sources.network.urls import Url
from streamocr.pipeline.store import jobs
from streamocr.pipeline.store.jobs import Job, JobSpec
from streamocr.pipeline.store.store import Store
from streamocr.stages.errors import host_fault

CHUNK = 1 << 23


class Version(NamedTuple):
    stamp: str
    size: int = 0
    digest: str = ""


def spec_of(source: Source, queue: str = "cameras") -> JobSpec:
    options = source.options.given.as_json() | {"name": source.name}
    if source.live:
        return JobSpec("camera", "cameras", options, _key_of(source))
    return JobSpec("file", queue, options, _key_of(source), source.may_be_stray)


def _key_of(source: Source) -> Path:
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


def may_be_unmounted(folder: Path) -> bool:
    """An empty or missing folder proves nothing about the files that were in it."""
    with suppress(OSError), os.scandir(folder) as entries:
        return not any(entries)
    return True


async def register(store: Store, spec: JobSpec) -> Job | None:
    """The job for the file as it is now. None if it had one, which has been removed."""
    assert spec.path
    old, job = await store.read(known, spec.queue, spec.path)
    if old and old.stamp == await store.threads.run(stamp_of, spec.path):
        return job
    return await store.write_retrying(_replace, spec, *await _examined(store, spec.path, old))


async def has_changed(store: Store, spec: JobSpec) -> bool:
    """Whether other content has taken the place of what was registered."""
    if not spec.path:
        return False
    old, _ = await store.read(known, spec.queue, spec.path)
    if not old or await store.threads.run(stamp_of, spec.path) in ("", old.stamp):
        return False
    new, _ = await _examined(store, spec.path, None)
    return new.digest != old.digest


def known(db: Connection, queue: str, path: Path) -> tuple[Version | None, Job | None]:
    query = "SELECT stamp, size, digest, job FROM files WHERE queue = ? AND path = ?"
    for *version, job in db.execute(query, (queue, os.fsencode(path))).fetchall():
        return Version(*version), jobs.numbered(db, job)
    return None, None


def is_in_another_queue(db: Connection, spec: JobSpec) -> bool:
    query = "SELECT 1 FROM files WHERE queue != ? AND path = ? AND job IS NOT NULL"
    return bool(db.execute(query, (spec.queue, os.fsencode(spec.path or ""))).fetchall())


def unknown(db: Connection, queue: str, stamps: Mapping[Path, str]) -> list[Path]:
    """Those that were not registered with the stamp that they have now."""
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


def retry(db: Connection, job: Job) -> Job | None:
    """A failed job starts over with the same id, at the end of its queue. None for any other."""
    if not (now := jobs.numbered(db, job.number)) or now.state != "failed":
        return None
    rows = db.execute("SELECT rowid FROM files WHERE job = ?", (job.number,)).fetchall()
    jobs.remove(db, job)
    new = jobs.add(db, job.spec, job.id, job.digest)
    db.executemany("UPDATE files SET job = ? WHERE rowid = ?", [(new.number, *it) for it in rows])
    return new


def without_job(db: Connection, after: int, limit: int) -> list[tuple[int, Path]]:
    query = "SELECT rowid, path FROM files WHERE job IS NULL AND rowid > ? ORDER BY rowid LIMIT ?"
    return [(row, Path(os.fsdecode(path))) for row, path in db.execute(query, (after, limit))]


def drop(db: Connection, rows: list[int]) -> None:
    db.executemany("DELETE FROM files WHERE rowid = ? AND job IS NULL", [(row,) for row in rows])


async def _examined(store: Store, path: Path, old: Version | None) -> tuple[Version, bool]:
    """The version now, and whether the old one was only its beginning."""
    stamp = await store.threads.run(stamp_of, path)
    version, grown = Version(stamp), False
    if stamp:
        try:
            async with store.threads.iterate(_prefixes(path, old.size if old else 0)) as prefixes:
                async for size, digest in prefixes:
                    grown |= bool(old and version.digest == old.digest and version.size)
                    version = Version(stamp, size, digest)
        except OSError as error:  # its job will say why
            if fault := host_fault(error):
                raise fault from error
            return Version(stamp), False
    return version, grown


def _prefixes(path: Path, stop: int) -> Generator[tuple[int, str]]:
    """The sizes and digests of ever more of the file, with one that ends at `stop`."""
    digest, size = hashlib.sha256(), 0
    with path.open("rb") as file:
        while chunk := file.read(min(CHUNK, stop - size) if size < stop else CHUNK):
            digest.update(chunk)
            size += len(chunk)
            yield size, digest.hexdigest()


def _replace(db: Connection, spec: JobSpec, new: Version, grown: bool) -> Job | None:
    assert spec.path
    old, job = known(db, spec.queue, spec.path)
    if not old or old.digest != new.digest or (job and job.state == "failed"):
        # Half of a file, or a mix of two, leaves no records beside those of the whole.
        if job and (grown or job.active or job.state == "failed"):
            jobs.remove(db, job)
        job = jobs.for_content(db, spec, new.digest)
    db.execute(
        "INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?)",
        (spec.queue, os.fsencode(spec.path), *new, job and job.number),
    )
    return job
