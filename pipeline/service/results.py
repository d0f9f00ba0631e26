"""The route that gives a job's records, in any format."""

import io
from collections.abc import AsyncIterator
from typing import Literal

from fastapi import APIRouter
from fastapi.responses import StreamingResponse

from streamocr import from_json
from streamocr.pipeline.service.jobs import TheJob, TheService
from streamocr.pipeline.sinks.formats import FORMATS
from streamocr.pipeline.store import records

router = APIRouter(prefix="/v1")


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


def _drained(text: io.StringIO) -> str:
    content = text.getvalue()
    text.seek(0)
    text.truncate()
    return content
