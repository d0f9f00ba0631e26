"""The routes that show and steer jobs."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request

from streamocr.pipeline.service.service import Service
from streamocr.pipeline.service.views import JobView
from streamocr.pipeline.store import files, jobs
from streamocr.pipeline.store.jobs import Job, State

router = APIRouter(prefix="/v1")


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


TheService = Annotated[Service, Depends(_service)]


async def job_named(service: TheService, id: str) -> Job:
    if job := await service.store.read(jobs.get, id):
        return job
    raise HTTPException(404, "there is no such job")


TheJob = Annotated[Job, Depends(job_named)]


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


@router.post("/jobs/{id}/retry", status_code=202)
async def retry_job(service: TheService, job: TheJob) -> JobView:
    """Reads a failed job's file again, from its beginning."""
    path = job.spec.path or service.uploads.path(job.id)
    if job.state == "failed" and not await service.store.threads.run(files.stamp_of, path):
        raise HTTPException(409, "its file is gone; send it again")
    if not (again := await service.store.write(files.retry, job)):
        raise HTTPException(409, "only a failed job can be retried")
    return JobView.of(again)
