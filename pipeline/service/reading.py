"""The routes that take files: one image at once, or anything as a job."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import anyio
from fastapi import APIRouter, Request, Response
from starlette.datastructures import MultiDict
from starlette.requests import ClientDisconnect

from streamocr import ConfigError, Frame, to_json
from streamocr.pipeline.config.loading import validated
from streamocr.pipeline.config.options import read_options
from streamocr.pipeline.config.paths import preset_names
from streamocr.pipeline.config.sources import SourceOptions
from streamocr.pipeline.engine.concurrency import in_own_task
from streamocr.pipeline.service.jobs import TheService
from streamocr.pipeline.service.queues import UPLOADS
from streamocr.pipeline.service.uploads import LONGEST_NAME, Upload
from streamocr.pipeline.service.views import JobView
from streamocr.pipeline.store import jobs
from streamocr.pipeline.store.jobs import JobSpec

router = APIRouter(prefix="/v1")

OPTIONS = {
    "name": "The records' `source`. By default, the file's name.",
    "roi": "Read only here: X,Y,W,H in pixels or fractions. It may be given several times.",
    "ignore": "Leave out the text in this region. It may be given several times.",
    "pages": "Read only these pages, as 1-3,7,10-.",
    "words": "`true` gives each word's box too.",
    "language": "The text's language, such as `ru`, if it is not the service's.",
    "preset": "A built-in preset, such as `subtitles`.",
    "start": "Read video from this time, as 90 or 1:30.",
    "end": "Read video up to this time.",
}
IMAGE_OPTIONS = ("name", "roi", "ignore", "pages", "words", "language")
MOST_REGIONS = 64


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
            with anyio.CancelScope() as wanted:
                async with in_own_task(_cancelling_on_disconnect(request, wanted)):
                    frame = await service.ocr.read(upload.path, **options)
                return Response(to_json(frame), media_type="application/json")
    raise ClientDisconnect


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


@asynccontextmanager
async def _cancelling_on_disconnect(
    request: Request, scope: anyio.CancelScope
) -> AsyncIterator[None]:
    """Enter it once the body has been read, as the next message then says that the client left."""

    async def watch() -> None:
        await request.receive()
        scope.cancel()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(watch)
        yield


@contextmanager
def _handed_over(upload: Upload) -> Iterator[None]:
    """If cancelled, the job may exist all the same. If it does not, the next start sweeps up."""
    upload.accepted = True
    try:
        yield
    except Exception:
        upload.accepted = False
        raise
