"""The routes that take files: one image at once, or anything as a job."""

import io
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.responses import StreamingResponse
from starlette.datastructures import MultiDict
from starlette.requests import ClientDisconnect

from streamocr import ConfigError, Frame, from_json, to_json
from streamocr.pipeline.config.loading import validated
from streamocr.pipeline.config.options import read_options
from streamocr.pipeline.config.paths import preset_names
from streamocr.pipeline.config.sources import SourceOptions
from streamocr.pipeline.service.queues import UPLOADS
from streamocr.pipeline.service.service import Service
from streamocr.pipeline.service.uploads import LONGEST_NAME, Upload
from streamocr.pipeline.service.views import JobView
from streamocr.pipeline.sinks.formats import FORMATS
from streamocr.pipeline.store import jobs, records
from streamocr.pipeline.store.jobs import Job, JobSpec, State

router = APIRouter(prefix="/v1")

OPTIONS = {
    "name": "The records' `source`. By default, the file's name.",
    "roi": "Read only here: X,Y,W,H in pixels or fractions. It may be given several times.",
    "ignore": "Leave out the text in this region. It may be given several times.",
    "pages": "Read only these pages, as 1-3,7,10-.",
    "words": "`true` gives each word's box too.",
    "preset": "A built-in preset, such as `subtitles`.",
    "start": "Read video from this time, as 90 or 1:30.",
    "end": "Read video up to this time.",
}
IMAGE_OPTIONS = ("name", "roi", "ignore", "pages", "words")
MOST_REGIONS = 64


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


TheService = Annotated[Service, Depends(_service)]


async def job_named(service: TheService, id: str) -> Job:
    if job := await service.store.read(jobs.get, id):
        return job
    raise HTTPException(404, "there is no such job")


TheJob = Annotated[Job, Depends(job_named)]


def _form_of(*options: str) -> dict[str, Any]:
    fields = {name: {"type": "string", "description": OPTIONS[name]} for name in options}
    file = {"file": {"type": "string", "format": "binary"}}
    schema = {"type": "object", "properties": file | fields, "required": ["file"]}
    content = {"multipart/form-data": {"schema": schema}}
    return {"requestBody": {"required": True, "content": content}}


@router.post("/ocr", response_model=Frame, openapi_extra=_form_of(*IMAGE_OPTIONS))
async def read_image(request: Request, service: TheService) -> Response:
    """Gives the `frame` record of one image. Nothing is stored."""
    limit = service.settings.max_image
    with service.waiting_images.counted():
        async with service.uploads.receive(request, limit, durable=False) as upload:
            options = _options(request, upload, IMAGE_OPTIONS).model_dump(exclude_none=True)
            async with service.image_places:
                if await request.is_disconnected():
                    raise ClientDisconnect
                frame = await service.ocr.read(upload.path, **options)
    return Response(to_json(frame), media_type="application/json")


@router.post("/jobs", status_code=202, openapi_extra=_form_of(*OPTIONS))
async def add_job(request: Request, response: Response, service: TheService) -> JobView:
    """Takes an image, a PDF or a video, and answers once the job is safely on disk."""
    settings, store = service.settings, service.store
    with service.waiting_jobs.counted():
        service.waiting_jobs.check(sum((await store.read(jobs.waiting, UPLOADS)).values()))
        async with service.uploads.receive(request, settings.max_upload, durable=True) as upload:
            options = _options(request, upload, tuple(OPTIONS))
            await store.threads.run(read_options, service.ocr.settings, options)
            spec = JobSpec("upload", UPLOADS, options.as_json(), keep_upload=settings.keep_uploads)
            with _handed_over(upload):
                job = await store.write(jobs.add, spec, upload.id)
    response.headers["Location"] = f"/v1/jobs/{job.id}"
    return JobView.of(job)


@router.get("/jobs")
async def list_jobs(
    service: TheService,
    state: State | None = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
    before: Annotated[str | None, Query(description="The last id of the previous answer.")] = None,
) -> list[JobView]:
    """Uploads and watched files, the newest first."""
    last = await job_named(service, before) if before else None
    found = await service.store.read(jobs.newest, limit, state, last)
    return [JobView.of(job, service.runner.progress_of(job)) for job in found]


@router.get("/jobs/{id}")
async def show_job(service: TheService, job: TheJob) -> JobView:
    return JobView.of(job, service.runner.progress_of(job))


@router.delete("/jobs/{id}")
async def cancel_job(service: TheService, job: TheJob, purge: bool = False) -> JobView:
    """Cancels a job that has not ended, and keeps its records. `purge` removes it with them."""
    if job.active and job.spec.kind == "camera":
        raise HTTPException(409, "a camera is stopped by taking it out of the config")
    if not purge:
        await service.store.write(jobs.cancel, job)
        service.queues.stop(job)
        await service.uploads.release(job)
        return JobView.of(await job_named(service, job.id))
    service.queues.stop(job)  # with no write, which a full disk would refuse
    await service.retention.purge(job)
    return JobView.of(replace(job, state="cancelled") if job.active else job)


@router.get("/jobs/{id}/records", response_class=StreamingResponse)
async def job_records(
    service: TheService,
    job: TheJob,
    format: Literal[tuple(FORMATS)] = "jsonl",  # type: ignore[valid-type]
) -> StreamingResponse:
    """The records so far, also while the job runs."""

    async def chunks() -> AsyncIterator[str]:
        text, number = io.StringIO(newline=""), 0
        sink = FORMATS[format].sink(text)

        def render(some: list[records.Stored]) -> None:
            for stored in some:
                sink.write(from_json(stored.json))

        while some := await service.store.read(records.after, number, job.number):
            await service.store.threads.run(render, some)
            number = some[-1].number
            yield _drained(text)
        await service.store.threads.run(sink.close)
        yield _drained(text)

    return StreamingResponse(chunks(), media_type=FORMATS[format].media_type)


def _options(request: Request, upload: Upload, allowed: tuple[str, ...]) -> SourceOptions:
    """From the form or the query. None of them is ever taken for a path on this machine."""
    given = MultiDict(
        [(k, v) for k, v in (*request.query_params.multi_items(), *upload.fields) if v]
    )
    if unknown := [key for key in given if key not in allowed]:
        raise ConfigError(f"unknown option '{unknown[0][:40]}'; use {', '.join(allowed)}")
    if given.get("preset") not in (None, *preset_names()):
        raise ConfigError(f"preset: choose from {', '.join(preset_names())}")
    regions = {key: given.getlist(key) for key in ("roi", "ignore") if key in given}
    if len(given.get("name", "")) > LONGEST_NAME or sum(map(len, regions.values())) > MOST_REGIONS:
        raise ConfigError(
            f"the limits are {LONGEST_NAME} characters of name, {MOST_REGIONS} regions"
        )
    options = {"name": upload.name, **given, **regions}
    return validated(SourceOptions, options, "options")


@contextmanager
def _handed_over(upload: Upload) -> Iterator[None]:
    """If cancelled, the job may exist all the same. If it does not, the next start sweeps up."""
    upload.accepted = True
    try:
        yield
    except Exception:
        upload.accepted = False
        raise


def _drained(text: io.StringIO) -> str:
    content = text.getvalue()
    text.seek(0)
    text.truncate()
    return content
