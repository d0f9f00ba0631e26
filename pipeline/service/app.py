"""The HTTP application: its routes, its page and probes, and how errors become statuses."""

import time
from importlib.metadata import version
from pathlib import Path

import anyio
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from streamocr import ConfigError, DeviceLostError, InputError, StreamOCRError
from streamocr.pipeline.service import following, reading, results
from streamocr.pipeline.service import jobs as job_routes
from streamocr.pipeline.service.access import PROBES, AccessControl
from streamocr.pipeline.service.jobs import TheService
from streamocr.pipeline.service.limits import RETRY_AFTER
from streamocr.pipeline.service.metrics import Metrics, Observed
from streamocr.pipeline.service.service import DISK_FULL, Service
from streamocr.pipeline.service.views import Status
from streamocr.pipeline.store import jobs
from streamocr.pipeline.store.database import DiskError
from streamocr.stages.errors import HOST

PAGE = Path(__file__).with_name("page")
STATUS_OF_CODE = {"unsupported": 415, "too_large": 413}

public, operating = APIRouter(), APIRouter()


def make_app(service: Service, token: str | None) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from another host.
    app = FastAPI(title="streamocr", version=version("streamocr"), docs_url=None, redoc_url=None)
    app.state.service, app.state.metrics = service, Metrics()
    described = [Depends(HTTPBearer(auto_error=False))] if token else []  # only for /openapi.json
    for router in (reading.router, job_routes.router, results.router, following.router, operating):
        app.include_router(router, dependencies=described)
    app.include_router(public)
    app.mount("/page", StaticFiles(directory=PAGE))
    app.add_exception_handler(StreamOCRError, _explain)
    app.add_exception_handler(ClientDisconnect, lambda *_: Response(status_code=499))
    app.add_middleware(AccessControl, token=token)
    app.add_middleware(Observed, metrics=app.state.metrics)
    return app


class Starting:
    """Answers the probes while the models load. Other requests wait for the application."""

    def __init__(self) -> None:
        self._app: ASGIApp | None = None
        self._ended = anyio.Event()

    def end(self, app: ASGIApp) -> None:
        self._app = app
        self._ended.set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] not in PROBES:
            await self._ended.wait()
        if self._app:
            await self._app(scope, receive, send)
        elif scope["path"] == "/healthz":
            await JSONResponse({"status": "ok"})(scope, receive, send)
        else:
            await JSONResponse({"detail": "the models are loading"}, 503)(scope, receive, send)


@public.get("/", include_in_schema=False)
async def page() -> FileResponse:
    return FileResponse(PAGE / "index.html")


@public.get("/healthz")
async def health(service: TheService) -> dict[str, str]:
    """503 when only a restart can help: the device is stuck."""
    return _probe(service.stuck())


@public.get("/readyz")
async def readiness(service: TheService) -> dict[str, str]:
    """503 also while the disk is full, and while the service stops."""
    return _probe(service.problem())


@operating.get("/metrics", response_class=Response)
async def metrics(request: Request, service: TheService) -> Response:
    text = await request.app.state.metrics.scrape(service)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


@operating.get("/v1/status")
async def status(service: TheService) -> Status:
    """The pipeline's counters. The difference of two answers shows the bottleneck."""
    waiting = await service.store.read(jobs.waiting)
    uptime = time.monotonic() - service.started
    return Status(service.problem(), uptime, waiting, service.ocr.stats())


def _probe(problem: str | None) -> dict[str, str]:
    if problem:
        raise HTTPException(503, problem)
    return {"status": "ok"}


async def _explain(request: Request, error: Exception) -> JSONResponse:
    body = {"detail": str(error)}
    match error:
        case InputError(code=code) if code == HOST:
            return JSONResponse(body | {"code": code}, 503, RETRY_AFTER)
        case InputError(code=code):
            body["detail"] = body["detail"].replace("use stream()", "use /v1/jobs")
            return JSONResponse(body | {"code": code}, STATUS_OF_CODE.get(code, 422))
        case ConfigError():
            return JSONResponse(body, 422)
        case DiskError():
            return JSONResponse({"detail": DISK_FULL}, 507)
        case DeviceLostError():
            request.app.state.service.fail(error)
    return JSONResponse(body, 503)
