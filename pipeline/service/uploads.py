"""Uploads, streamed to files whose names the service chooses."""

import errno
import os
import shutil
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

import anyio
from fastapi import HTTPException, Request
from pydantic import ByteSize
from python_multipart import FormParser
from python_multipart.exceptions import FileError, FormParserError
from python_multipart.multipart import Field, File, parse_options_header

from streamocr.pipeline.service.limits import RequestLimit
from streamocr.pipeline.store import jobs
from streamocr.pipeline.store.database import DiskError
from streamocr.pipeline.store.jobs import Job
from streamocr.pipeline.store.originals import upload_path
from streamocr.pipeline.store.store import Store
from streamocr.stages.errors import host_fault

UPLOAD_NAME = "[0-9a-f]" * 16 + ".upload"
RESERVE = 64 * 10**6  # bytes left free, so that accepted jobs can end and free their uploads
FORM_BYTES = 64 * 1024  # for all but the file
FORM_LIMITS = {"MAX_FIELDS": 100, "MAX_FIELD_SIZE": 8192, "MAX_MEMORY_FILE_SIZE": 0}
PERIOD, LEAST_BYTES = 60.0, 60_000  # an upload must send so much in so many seconds
LONGEST_NAME = 1000
HOW = "send multipart/form-data with one file, in the field `file`"


@dataclass
class Upload:
    id: str
    path: Path
    name: str = "upload"
    fields: list[tuple[str, str]] = field(default_factory=list)
    accepted: bool = False
    """Set it once a job owns the file."""


class UploadFolder:
    def __init__(self, data: Path, store: Store, most: int) -> None:
        self._arriving = RequestLimit(most, "uploads at once")
        self._data, self._folder = data, upload_path(data, "").parent
        self._store, self._threads = store, store.threads
        self._folder.mkdir(mode=0o700, exist_ok=True)
        _sync_folder(data)

    def path(self, id: str) -> Path:
        return upload_path(self._data, id)

    def has_space(self, size: int = 0) -> bool:
        return shutil.disk_usage(self._folder).free >= size + RESERVE

    @asynccontextmanager
    async def receive(self, request: Request, limit: int, durable: bool) -> AsyncIterator[Upload]:
        id = jobs.new_id()
        upload = Upload(id, self.path(id))
        try:
            with self._arriving.counted():
                await self._receive(request, upload, limit, durable)
            yield upload
        finally:
            if not upload.accepted:
                await self._remove(id)

    async def release(self, job: Job) -> None:
        """Removes its upload, unless that is still of use."""
        if job.spec.kind == "upload" and not _is_wanted(await self._store.read(jobs.get, job.id)):
            await self.remove(job)

    async def remove(self, job: Job) -> None:
        await self._remove(job.id)

    async def sweep(self) -> None:
        """Removes what a crash left behind. Call it before any upload is taken."""
        for path in await self._threads.run(list[Path], self._folder.glob(f"*{UPLOAD_NAME}")):
            job = await self._store.read(jobs.get, id := path.stem.removeprefix("."))
            if not _is_wanted(job):
                await self._remove(id)

    async def _remove(self, id: str) -> None:
        with anyio.CancelScope(shield=True):
            await self._threads.run(self.path(id).unlink, True)
            await self._threads.run(shutil.rmtree, _drafts(self.path(id)), True)

    async def _receive(self, request: Request, upload: Upload, limit: int, durable: bool) -> None:
        declared = int(request.headers.get("content-length", 0))
        if declared > limit + FORM_BYTES:
            raise _too_large(limit)
        try:
            await self._threads.run(self._check_space, declared)
            await self._threads.run(_drafts(upload.path).mkdir)
            with closing(_Form(request.headers.get("content-type", ""), upload, limit)) as form:
                async for chunk in _chunks(request):
                    await self._threads.run(self._take, form, chunk)
                await self._threads.run(form.keep, durable)
        except OSError as error:
            cause = error.__context__ if isinstance(error, FileError) else error
            if getattr(cause, "errno", None) not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise host_fault(cause) or error from None
            raise DiskError("the disk is full; the upload was not accepted") from error

    def _take(self, form: "_Form", chunk: bytes) -> None:
        self._check_space(len(chunk))
        form.write(chunk)

    def _check_space(self, size: int) -> None:
        if not self.has_space(size):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


class _Form:
    """Starlette's would spool the file to the temporary folder, which is often memory."""

    def __init__(self, content_type: str, upload: Upload, limit: int) -> None:
        kind, parameters = parse_options_header(content_type)
        if kind != b"multipart/form-data" or not 0 < len(parameters.get(b"boundary", "")) <= 256:
            raise HTTPException(415, HOW)
        self._upload, self._limit, self._ended = upload, limit, threading.Event()
        self._fields, self._files = list[Field](), list[File]()
        config = FORM_LIMITS | {"UPLOAD_DIR": str(_drafts(upload.path)), "UPLOAD_DELETE_TMP": False}
        callbacks = self._fields.append, self._files.append, self._ended.set
        self._parser = FormParser(kind.decode(), *callbacks, parameters[b"boundary"], config=config)

    def write(self, chunk: bytes) -> None:
        try:
            self._parser.write(chunk)
        except FileError:
            raise
        except FormParserError:
            raise HTTPException(400, f"the form is malformed or overlong; {HOW}") from None
        sizes = [file.size for file in self._files]
        if self._parser.bytes_received > self._limit + FORM_BYTES or sum(sizes) > self._limit:
            raise _too_large(self._limit)
        if [file.field_name for file in self._files] not in ([], [b"file"]):
            raise HTTPException(422, HOW)

    def keep(self, durable: bool) -> None:
        if not self._ended.is_set():
            raise HTTPException(400, "the form breaks off before its end")
        if not self._files:
            raise HTTPException(422, HOW)
        upload, (file,) = self._upload, self._files
        if file.in_memory:  # it is empty
            file.flush_to_disk()
        Path(os.fsdecode(file.actual_file_name or b"")).rename(upload.path)
        _drafts(upload.path).rmdir()
        if durable:
            os.fsync(file.file_object.fileno())
            _sync_folder(upload.path.parent)
        name = PureWindowsPath(_text(file.file_name)).name  # either slash
        upload.name = name[:LONGEST_NAME] or upload.name
        upload.fields = [(_text(each.field_name), _text(each.value)) for each in self._fields]

    def close(self) -> None:
        self._parser.parser = None  # the only holder of a file that has not ended
        for file in self._files:
            file.close()


def _is_wanted(job: Job | None) -> bool:
    if not job:
        return False
    may_be_retried = job.state == "failed" and job.error_code in jobs.NOT_THE_FILES_FAULT
    return job.active or job.spec.keep_upload or may_be_retried


def _drafts(upload: Path) -> Path:
    """The hidden folder in which the parser writes."""
    return upload.with_name(f".{upload.name}")


async def _chunks(request: Request) -> AsyncIterator[bytes]:
    chunks, due = request.stream(), 0
    while True:
        if due <= 0:
            due, deadline = LEAST_BYTES, anyio.current_time() + PERIOD
        with anyio.CancelScope(deadline=deadline) as wait:
            chunk = await anext(chunks, b"")
        if wait.cancelled_caught:
            message = f"the upload sent under {LEAST_BYTES // 1000} kB in {PERIOD:.0f} s"
            raise HTTPException(408, message)
        if not chunk:
            return
        due -= len(chunk)
        yield chunk


def _text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")


def _too_large(limit: int) -> HTTPException:
    size = ByteSize(limit).human_readable(decimal=True, separator=" ")
    return HTTPException(413, f"the file is over the limit of {size}")


def _sync_folder(folder: Path) -> None:
    """A new file is safe only once its folder's entry is."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
