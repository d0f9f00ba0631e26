"""Prometheus metrics: requests are counted as they end, and the rest is read at each scrape."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from time import perf_counter

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streamocr.pipeline.service.logs import event
from streamocr.pipeline.service.service import Service
from streamocr.pipeline.store import jobs, records

BUCKETS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100)
Sample = tuple[str, float, dict[str, str]]

# A name that ends in _total is a counter's.
HELP = {
    "stage_seconds_total": "A stage's time, averaged over its workers: busy or blocked.",
    "stage_items_total": "Items that a stage has handled.",
    "queue_depth": "Items in the queue before a stage.",
    "gear_batches_total": "Batches run in a gear.",
    "gear_pixels_total": "Pixels sent to the device in a gear.",
    "gear_padding_pixels_total": "Those of the pixels that were padding.",
    "device_busy_seconds_total": "Averaged over the lanes, so its rate is the busy share.",
    "device_running_seconds": "How long the oldest run in progress has taken.",
    "device_lanes": "Lanes that are not lost.",
    "slots_in_use": "Slots that hold a batch.",
    "source_connected": "1 while a camera sends frames.",
    "source_lag_seconds": "From the arrival of a camera's latest frame to its records.",
    "source_dropped_frames_total": "Frames of a camera that were skipped to keep up.",
    "jobs": "Uploads and watched files that have not ended.",
    "images_in_progress": "Calls of /v1/ocr that wait or run.",
    "listeners": "Clients of /v1/events.",
    "records_total": "Records ever stored.",
    "disk_full": "1 while the disk has no room for records or uploads.",
}


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self.requests = Histogram(
            "streamocr_request_seconds",
            "From a request to the start of its answer.",
            ("route", "status"),
            registry=self._registry,
            buckets=BUCKETS,
        )

    async def scrape(self, service: Service) -> bytes:
        waiting = await service.store.read(jobs.waiting)
        snapshot = _Snapshot()
        snapshot.add(("jobs", count, {"state": state}) for state, count in waiting.items())
        snapshot.add([("records_total", await service.store.read(records.latest_number), {})])
        snapshot.add(_of_pipeline(service))
        snapshot.add(_of_service(service))
        return generate_latest(snapshot) + generate_latest(self._registry)


@dataclass
class _Snapshot:
    families: dict[str, CounterMetricFamily | GaugeMetricFamily] = field(default_factory=dict)

    def add(self, samples: Iterable[Sample]) -> None:
        for name, value, labels in samples:
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            if name not in self.families:
                self.families[name] = kind(f"streamocr_{name}", HELP[name], labels=list(labels))
            self.families[name].add_metric(list(labels.values()), value)

    def collect(self) -> Iterable[Metric]:
        return self.families.values()


def _of_pipeline(service: Service) -> Iterator[Sample]:
    for scope_name, scope in service.ocr.stats().scopes.items():
        where = {"scope": scope_name}
        yield "device_busy_seconds_total", scope.device_busy, where
        yield "device_running_seconds", scope.running_for, where
        yield "device_lanes", scope.lanes, where
        yield "slots_in_use", scope.slots_in_use, where
        for name, stage in scope.stages.items():
            labels = where | {"stage": name}
            yield "stage_seconds_total", stage.busy, labels | {"state": "busy"}
            yield "stage_seconds_total", stage.blocked, labels | {"state": "blocked"}
            yield "stage_items_total", stage.items, labels
            yield "queue_depth", stage.queued, labels
        for name, gear in scope.gears.items():
            labels = where | {"gear": name}
            yield "gear_batches_total", gear.batches, labels
            yield "gear_pixels_total", gear.pixels, labels
            yield "gear_padding_pixels_total", gear.padding, labels


def _of_service(service: Service) -> Iterator[Sample]:
    yield "images_in_progress", service.waiting_images.count, {}
    yield "listeners", service.listeners.count, {}
    yield "disk_full", service.disk_full(), {}
    for job in service.cameras.jobs:
        now, labels = service.cameras.progress_of(job), {"source": job.source}
        yield "source_connected", now.connected, labels
        yield "source_lag_seconds", now.lag, labels
        yield "source_dropped_frames_total", now.dropped, labels


class Observed:
    """Times each request, and logs those that change something or fail. Never a query."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._requests = metrics.requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = perf_counter()

        async def send_observed(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._note(scope, message["status"], perf_counter() - began)
            await send(message)

        await self._app(scope, receive, send_observed)

    def _note(self, scope: Scope, status: int, seconds: float) -> None:
        self._requests.labels(getattr(scope.get("route"), "path", "other"), status).observe(seconds)
        if scope["method"] not in ("GET", "HEAD") or status >= 400:
            event(
                "request",
                logging.WARNING if status >= 500 else logging.INFO,
                method=scope["method"],
                path=scope["path"][:200],
                status=status,
                seconds=round(seconds, 3),
                client=(scope["client"] or [None])[0],
            )
