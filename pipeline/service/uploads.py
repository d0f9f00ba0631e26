"""Uploads, streamed to files whose names the service chooses."""

import errno
import os
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

import anyio
from fastapi import HTTPException, Request
from pydantic import ByteSize
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from pipeline.store import jobs
from pipeline.store.database import DiskError
from pipeline.store.jobs import Job
from pipeline.store.store import Store

UPLOAD_NAME = "[0-9a-f]" * 16 + ".upload"
RESERVE = 64 * 10**6  # bytes left free, so that accepted jobs can end and free their uploads
FORM_BYTES = 64 * 1024  # for all but the file
LONGEST_SILENCE = 60.0  # seconds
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
    def __init__(self, data: Path, store: Store) -> None:
        self._folder = data / "uploads"
        self._store = store
        self._folder.mkdir(mode=0o700, exist_ok=True)
        _sync_folder(data)

    def path(self, id: str) -> Path:
        return self._folder / f"{id}.upload"

    def has_space(self, size: int = 0) -> bool:
        return shutil.disk_usage(self._folder).free >= size + RESERVE

    @asynccontextmanager
    async def receive(self, request: Request, limit: int, durable: bool) -> AsyncIterator[Upload]:
        id = jobs.new_id()
        upload = Upload(id, self.path(id))
        try:
            await self._receive(request, upload, limit, durable)
            yield upload
        finally:
            if not upload.accepted:
                await _remove(upload.path)

    async def release(self, job: Job) -> None:
        """Call it once the job has ended."""
        if job.order.kind == "upload" and not job.order.keep_upload:
            await self.remove(job)

    async def remove(self, job: Job) -> None:
        await _remove(self.path(job.id))

    async def sweep(self) -> None:
        """Removes what a crash left behind. Call it before any upload is taken."""
        async for path in anyio.Path(self._folder).glob(UPLOAD_NAME):
            job = await self._store.read(jobs.get, path.stem)
            if not job or not (job.active or job.order.keep_upload):
                await path.unlink()

    async def _receive(self, request: Request, upload: Upload, limit: int, durable: bool) -> None:
        declared = int(request.headers.get("content-length", 0))
        if declared > limit + FORM_BYTES:
            raise _too_large(limit)
        try:
            await anyio.to_thread.run_sync(self._check_space, declared)
            with await anyio.to_thread.run_sync(upload.path.open, "xb") as file:
                form = _Form(request.headers.get("content-type", ""), upload, file, limit)
                async for chunk in _chunks(request):
                    await anyio.to_thread.run_sync(self._take, form, chunk)
                form.end()
                if durable:
                    await anyio.to_thread.run_sync(self._sync, file)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise DiskError("the disk is full; the upload was not accepted") from error

    def _take(self, form: "_Form", chunk: bytes) -> None:
        self._check_space(len(chunk))
        form.write(chunk)

    def _check_space(self, size: int) -> None:
        if not self.has_space(size):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def _sync(self, file: BinaryIO) -> None:
        file.flush()
        os.fsync(file.fileno())
        _sync_folder(self._folder)


class _Form:
    """Starlette's parser would spool the file to the temporary folder, which is often memory."""

    def __init__(self, content_type: str, upload: Upload, file: BinaryIO, limit: int) -> None:
        kind, parameters = parse_options_header(content_type)
        if kind != b"multipart/form-data" or not 0 < len(parameters.get(b"boundary", "")) <= 256:
            raise HTTPException(415, HOW)
        self._upload, self._file, self._limit = upload, file, limit
        self._received = self._written = self._files = 0
        self._header, self._value, self._disposition = bytearray(), bytearray(), b""
        self._field: str | None = None
        self._ended = False
        self._parser = MultipartParser(
            parameters[b"boundary"],
            {
                "on_header_field": lambda data, start, end: self._header.extend(data[start:end]),
                "on_header_value": lambda data, start, end: self._value.extend(data[start:end]),
                "on_header_end": self._on_header_end,
                "on_headers_finished": self._on_part_begin,
                "on_part_data": self._on_part_data,
                "on_part_end": self._on_part_end,
                "on_end": self._on_end,
            },
        )

    def write(self, chunk: bytes) -> None:
        self._received += len(chunk)
        try:
            self._parser.write(chunk)
        except FormParserError:
            raise HTTPException(400, f"the form is malformed; {HOW}") from None
        if self._written > self._limit:
            raise _too_large(self._limit)
        if self._received - self._written > FORM_BYTES:
            raise HTTPException(413, f"all but the file may take {FORM_BYTES} bytes; {HOW}")

    def end(self) -> None:
        if not self._ended:
            raise HTTPException(400, "the form breaks off before its end")
        if not self._files:
            raise HTTPException(422, HOW)

    def _on_header_end(self) -> None:
        if self._header.lower() == b"content-disposition":
            self._disposition = bytes(self._value)
        self._header.clear()
        self._value.clear()

    def _on_part_begin(self) -> None:
        _, parameters = parse_options_header(self._disposition)
        self._disposition, self._field = b"", _text(parameters.get(b"name", b""))
        if self._field == "file":
            self._files += 1
            if self._files > 1 or b"filename" not in parameters:
                raise HTTPException(422, HOW)
            name = PureWindowsPath(_text(parameters[b"filename"])).name  # either slash
            self._upload.name, self._field = name[:LONGEST_NAME] or self._upload.name, None

    def _on_part_data(self, data: bytes, start: int, end: int) -> None:
        if self._field is None:
            self._written += self._file.write(data[start:end])
        else:
            self._value += data[start:end]

    def _on_part_end(self) -> None:
        if self._field is not None:
            self._upload.fields.append((self._field, _text(self._value)))
        self._value.clear()

    def _on_end(self) -> None:
        self._ended = True


async def _chunks(request: Request) -> AsyncIterator[bytes]:
    chunks = request.stream()
    while True:
        with anyio.move_on_after(LONGEST_SILENCE) as wait:
            chunk = await anext(chunks, b"")
        if wait.cancelled_caught:
            raise HTTPException(408, f"the upload sent nothing for {LONGEST_SILENCE:.0f} s")
        if not chunk:
            return
        yield chunk


async def _remove(path: Path) -> None:
    with anyio.CancelScope(shield=True):
        await anyio.Path(path).unlink(missing_ok=True)


def _text(raw: bytes | bytearray) -> str:
    return raw.decode(errors="replace")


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
