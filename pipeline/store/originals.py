"""The file that a job read, for outputs that show it, and whether it was a video."""

import hashlib
from pathlib import Path
from sqlite3 import Connection

from streamocr.pipeline.records import Error, Frame
from streamocr.pipeline.sources.inputs import Source
from streamocr.pipeline.store import records
from streamocr.pipeline.store.jobs import Job
from streamocr.stages.errors import InputError, as_input_error


def upload_path(data: Path, id: str) -> Path:
    """Where the service with that data folder keeps a job's upload."""
    return data / "uploads" / f"{id}.upload"


def original_of(job: Job, upload: Path) -> Source:
    """Its content is an `InputError` if the file is no longer the one that was read."""
    try:
        with as_input_error():
            return Source(job.source, _unchanged(job, upload))
    except InputError as error:
        return Source(job.source, error)


def _unchanged(job: Job, upload: Path) -> Path:
    if job.spec.kind == "upload" and not upload.is_file():
        raise InputError("the original is gone: service.keep_uploads keeps uploads", "not_found")
    path = job.spec.path or upload
    if not path.is_file():
        raise InputError(f"the original is gone from {path}", "not_found")
    if job.digest:
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != job.digest:
                raise InputError("the original has changed since it was read", "not_found")
    return path


def is_video(db: Connection, job: Job) -> bool | None:
    """None while nothing has been read that would tell."""
    if job.spec.kind == "camera" or job.unit == "seconds":
        return True
    for record in records.latest(db, job.number, 2):
        if not isinstance(record, Error):
            return not (isinstance(record, Frame) and record.time is None)
    return False if job.unit == "pages" else None
