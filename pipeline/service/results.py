"""The route that gives a job's records, in any format."""

from collections.abc import AsyncIterator, Iterable
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, BinaryIO, Literal
from weakref import WeakKeyDictionary

import anyio
from fastapi import APIRouter, HTTPException
from fastapi.responses import StreamingResponse

from streamocr import InputError, Record, from_json
from streamocr.pipeline.engine.threads import Threads
from streamocr.pipeline.service.jobs import TheJob, TheService
from streamocr.pipeline.service.service import Service
from streamocr.pipeline.sinks.files import Rendered
from streamocr.pipeline.sinks.formats import ALL_FORMATS, FORMATS, PDF, misfit
from streamocr.pipeline.store import records
from streamocr.pipeline.store.jobs import Job
from streamocr.pipeline.store.originals import is_video, original_of
from streamocr.stages.errors import as_input_error

if TYPE_CHECKING:
    from streamocr.pipeline.sinks.pdf.searchable import SearchablePdf

CHUNK = 1 << 20

router = APIRouter(prefix="/v1")
_one_pdf_at_a_time = WeakKeyDictionary[Service, anyio.Lock]()  # each is built in memory


@router.get("/jobs/{id}/records", response_class=StreamingResponse)
async def job_records(
    service: TheService,
    job: TheJob,
    format: Literal[ALL_FORMATS] = "jsonl",  # type: ignore[valid-type]
) -> StreamingResponse:
    """The records so far, also while the job runs."""
    video = await service.store.read(is_video, job)
    if video is not None and (problem := misfit(format, video)):
        raise HTTPException(422, problem)
    if format == PDF:
        file = await _searchable(service, job)
        return StreamingResponse(_chunks(service.store.threads, file), media_type="application/pdf")
    return StreamingResponse(_text(service, job, format), media_type=FORMATS[format].media_type)


async def _batches(service: Service, job: Job) -> AsyncIterator[Iterable[Record]]:
    """Each is parsed by whoever goes through it, so on a thread."""
    number = 0
    while some := await service.store.read(records.after, number, job.number):
        yield (from_json(stored.json) for stored in some)
        number = some[-1].number


async def _text(service: Service, job: Job, format: str) -> AsyncIterator[bytes]:
    rendered, run = Rendered(FORMATS[format].sink), service.store.threads.run
    async for batch in _batches(service, job):
        yield await run(b"".join, map(rendered.add, batch))
    yield await run(rendered.end)


async def _searchable(service: Service, job: Job) -> BinaryIO:
    """A file without a name. It is made on a thread of its own, as that can take minutes."""
    upload = service.uploads.path(job.id)
    async with _one_pdf_at_a_time.setdefault(service, anyio.Lock()), Threads(1, "pdf") as thread:
        source = await thread.run(original_of, job, upload)
        if isinstance(source.content, InputError) and source.content.code == "not_found":
            raise HTTPException(410, str(source.content))
        with closing(await thread.run(_new_pdf)) as document:
            async for batch in _batches(service, job):
                for record in batch:
                    await thread.run(document.write, source, record)
            return await thread.run(_saved, document, upload.parent)


def _new_pdf() -> "SearchablePdf":
    from streamocr.pipeline.sinks.pdf.searchable import SearchablePdf  # slow to import

    return SearchablePdf()


def _saved(document: "SearchablePdf", folder: Path) -> BinaryIO:
    with ExitStack() as stack:
        with as_input_error():
            file = stack.enter_context(TemporaryFile(dir=folder))
            has_pages = document.save(file)
            file.seek(0)
        if not has_pages:
            raise HTTPException(409, "the job has no page that has been read")
        stack.pop_all()
    return file


async def _chunks(threads: Threads, file: BinaryIO) -> AsyncIterator[bytes]:
    with file:
        while chunk := await threads.run(file.read, CHUNK):
            yield chunk
