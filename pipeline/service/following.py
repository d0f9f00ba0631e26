"""The routes that give text: as it comes, by search, and on each camera now."""

from collections.abc import AsyncIterator
from typing import Annotated

import anyio
from fastapi import APIRouter, Depends, Header, Query
from fastapi.responses import StreamingResponse
from fastapi.sse import EventSourceResponse, format_sse_event

from streamocr import Span
from streamocr.pipeline.service.jobs import TheService, job_named
from streamocr.pipeline.service.service import Service
from streamocr.pipeline.service.views import CameraView
from streamocr.pipeline.store import records, search
from streamocr.pipeline.store.jobs import Job
from streamocr.pipeline.store.search import Hit

router = APIRouter(prefix="/v1")

KEEP_ALIVE = 15.0  # seconds
RECENT = 5


async def _listener(service: TheService) -> AsyncIterator[None]:
    with service.listeners.counted():
        yield


# FastAPI's own event routes fail with a traceback when a client leaves amid a backlog.
@router.get("/events", response_class=StreamingResponse, dependencies=[Depends(_listener)])
async def events(
    service: TheService,
    job: Annotated[str | None, Query(description="Only this job's, from its first.")] = None,
    after: Annotated[int | None, Query(ge=0, description="An event's id; 0 gives all.")] = None,
    last_event_id: Annotated[int | None, Header(ge=0)] = None,
) -> StreamingResponse:
    """Records as they are stored, as server-sent events. By default, from now on."""
    only = (await job_named(service, job)).number if job else None
    latest = await service.store.read(records.latest_number)
    first = next(n for n in (last_event_id, after, 0 if job else latest) if n is not None)
    headers = {"X-Accel-Buffering": "no"}
    return EventSourceResponse(_events(service, min(first, latest), only), headers=headers)


async def _events(service: Service, number: int, job: int | None) -> AsyncIterator[bytes]:
    """Each client reads the store at its own pace, so a slow one holds and loses nothing."""
    yield format_sse_event(id=str(number))  # where to resume, should nothing else come
    while not service.stop.requested:
        some = []
        with service.stop.cancelling(), anyio.move_on_after(KEEP_ALIVE):
            some = await service.store.wait_for(records.after, number, job)
            number = some[-1].number
        sent = (format_sse_event(data_str=json, id=str(id)) for id, json in some)
        yield b"".join(sent) or format_sse_event(comment="still here")


@router.get("/search")
async def search_text(
    service: TheService,
    q: Annotated[str, Query(description="Words or parts of words; all must occur.")],
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    before: Annotated[int | None, Query(ge=0, le=records.LAST)] = None,
) -> list[Hit]:
    """Stored text with its source and time, the newest first."""
    return await service.store.read(search.find, q, limit, before)


@router.get("/cameras")
async def list_cameras(service: TheService) -> list[CameraView]:
    return [await _camera(service, job) for job in service.cameras.jobs]


async def _camera(service: Service, job: Job) -> CameraView:
    showing = await service.store.read(records.still_open, job.number)
    latest = await service.store.read(records.latest, job.number, 4 * RECENT)
    now = service.cameras.progress_of(job)
    return CameraView(
        *(job.source, job.id, now.connected, now.problem, now.lag, now.dropped),
        showing=sorted(showing, key=lambda line: line.box[0][::-1]),
        recent=[record for record in latest if isinstance(record, Span)][:RECENT],
    )
