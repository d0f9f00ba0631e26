"""A scope: one model, its lanes and slots, and one chain of the six stages."""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from operator import attrgetter
from time import perf_counter
from typing import Any, Generic, TypeVar

import anyio

from pipeline.concurrency import gather
from pipeline.metrics import GearStats, ScopeStats
from pipeline.runner import Chain, Stage
from pipeline.settings import Settings
from pipeline.threads import Call, Threads
from stages.devices.protocol import Device, Lane, Slot
from stages.errors import DeviceError, DeviceLostError, SetupError
from stages.execute import execute
from stages.models.model import Model
from stages.postprocess import postprocess
from stages.preprocess import preprocess
from stages.profile_select import ProfileSelector
from stages.set_dims import set_dims
from stages.shape_resolve import shape_resolve
from stages.shapes.gearbox import AnyGear, Gearbox
from stages.shapes.tensors import Signature
from stages.task import Task
from stages.work import Batch, Bound, Job, Resolved, Running, Sampled, Seated, Work

Request = TypeVar("Request")
Result = TypeVar("Result")


log = logging.getLogger("streamocr")


class _LaneLostError(Exception):
    """Other lanes may still do the job."""


@dataclass
class _Stream:
    """A lane, the one thread that drives it, and its free slots."""

    thread: Threads
    lane: Lane | None = None
    free: list[Slot] = field(default_factory=list)
    running_since: float | None = None
    lost: bool = False

    def open(self, device: Device, model: Model, number: int, slots: int) -> Signature:
        try:
            self.lane = device.open_lane(model, number)
            self.free = [self.lane.new_slot() for _ in range(slots)]
        except DeviceError as error:
            raise SetupError(
                f"cannot load {model.path} on {device.description}: {error}"
            ) from error
        return self.lane.signature

    def enqueue(self, run: Callable[[], None]) -> Call[None]:
        return self.thread.submit(self._watched, run)

    def _watched(self, run: Callable[[], None]) -> None:
        self.running_since = perf_counter()
        try:
            run()
        finally:
            self.running_since = None

    async def close(self) -> None:
        with anyio.CancelScope(shield=True):
            if self.lane:
                await self.thread.run(self.lane.close)  # after whatever is still queued


class Scope(Generic[Request, Result]):
    def __init__(
        self,
        task: Task[Request, Result],
        gears: Gearbox,
        streams: Sequence[_Stream],
        threads: Threads,
        settings: Settings,
        on_lost: Callable[[DeviceLostError], None],
    ) -> None:
        self.task = task
        self._streams = streams
        self._threads = threads
        self._on_lost = on_lost
        self._stream_of = {id(slot): stream for stream in streams for slot in stream.free}
        self._vacancies = asyncio.Semaphore(len(self._stream_of))
        self._selector = ProfileSelector(gears, settings.batch_deadline)
        self._callers: dict[Job, asyncio.Future[None]] = {}
        self._gears: defaultdict[AnyGear, Counter[str]] = defaultdict(Counter)
        self._stopped: Exception | None = None
        self._running = anyio.CancelScope()
        workers, slots = settings.workers, len(self._stream_of)
        stages = [
            Stage("preprocess", self._preprocess, workers),
            Stage("profile-select", self._profile_select, holder=self._selector),
            Stage("set-dims", self._set_dims, workers, wait=self._take_slot),
            Stage("execute", self._execute),
            Stage("shape-resolve", self._shape_resolve, slots, wait=self._completion),
            Stage("postprocess", self._postprocess, workers),
        ]
        self._chain = Chain(stages, settings.queue_size, attrgetter("wanted"), self._drop)

    async def submit(self, requests: Sequence[Request]) -> list[Result]:
        """Results in the order of `requests`. If cancelled, the stages drop what is left."""
        while not self._stopped:
            # The work of a lost lane starts over from here, so that the queues need no cycle.
            with suppress(_LaneLostError):
                return await self._attempt(requests)
        raise self._stopped

    async def _attempt(self, requests: Sequence[Request]) -> list[Result]:
        job = Job(requests)
        outcome = self._callers[job] = asyncio.get_running_loop().create_future()
        try:
            await self._chain.put(job)
            await outcome
        finally:
            job.wanted = False
            del self._callers[job]
        if job.error:
            raise job.error
        return [job.results[index] for index in range(len(requests))]

    async def run(self) -> None:
        try:
            with self._running:
                async with anyio.create_task_group() as tasks:
                    self._chain.start(tasks)
        finally:
            self.stop(SetupError("the pipeline is closed"))
            self._chain.close()

    def stop(self, reason: Exception) -> None:
        """Every call, waiting now or made later, raises the first reason given."""
        self._stopped = self._stopped or reason
        self._running.cancel()
        for job in self._callers:
            self._settle(job, self._stopped)

    def stats(self) -> ScopeStats:
        busy = sum(stream.thread.busy for stream in self._streams) / len(self._streams)
        in_use = len(self._stream_of) - sum(len(stream.free) for stream in self._streams)
        gears = {str(gear): GearStats(**counts) for gear, counts in self._gears.items()}
        now = perf_counter()
        running_for = max(now - (stream.running_since or now) for stream in self._streams)
        lanes = sum(not stream.lost for stream in self._streams)
        return ScopeStats(self._chain.stats(), gears, busy, in_use, running_for, lanes)

    async def _preprocess(self, job: Job) -> list[Sampled]:
        return [await self._threads.run(preprocess, self.task, job)]

    async def _profile_select(self, sampled: Sampled) -> list[Batch]:
        return self._selector.add(sampled, asyncio.get_running_loop().time())

    async def _take_slot(self, batch: Batch) -> Seated:
        while True:  # the slots of a lost lane use up their vacancies, and are never taken
            await self._vacancies.acquire()
            idlest = max(self._streams, key=lambda stream: 0 if stream.lost else len(stream.free))
            if idlest.free and not idlest.lost:
                return Seated(batch, idlest.free.pop())

    async def _set_dims(self, seated: Seated) -> list[Bound]:
        return [await self._threads.run(set_dims, seated)]

    async def _execute(self, bound: Bound) -> list[Running]:
        self._count(bound.batch)
        return [execute(bound, self._stream_of[id(bound.slot)].enqueue)]

    async def _completion(self, running: Running) -> Running:
        await running.completion.wait()
        if isinstance(error := running.completion.error, DeviceLostError):
            self._retire(running.slot, error)  # even if nobody wants this batch any more
        return running

    async def _shape_resolve(self, running: Running) -> list[Resolved]:
        return [shape_resolve(running)]

    async def _postprocess(self, resolved: Resolved) -> list[None]:
        for assembly, result in await self._threads.run(postprocess, self.task, resolved):
            job = assembly.job
            job.results[assembly.index] = result
            if isinstance(result, Exception):
                self._settle(job, result)
            elif len(job.results) == len(job.requests):
                self._settle(job, None)
        self._free(resolved.slot)
        return []

    def _drop(self, work: Work, error: Exception | None) -> None:
        if isinstance(work, Seated):
            self._free(work.slot)
            if isinstance(error, DeviceLostError):
                self._retire(work.slot, error)
                error = _LaneLostError()
        for job in work.jobs:
            self._settle(job, error)

    def _retire(self, slot: Slot, error: DeviceLostError) -> None:
        stream = self._stream_of[id(slot)]
        was_lost, stream.lost = stream.lost, True
        if all(stream.lost for stream in self._streams):
            self._on_lost(error)
        elif not was_lost:
            log.warning("a stream is lost, and its work moves to the others: %s", error)

    def _settle(self, job: Job, error: Exception | None) -> None:
        if job.wanted and not self._callers[job].done():
            job.error = error
            self._callers[job].set_result(None)
        job.wanted = False

    def _free(self, slot: Slot) -> None:
        self._stream_of[id(slot)].free.append(slot)
        self._vacancies.release()

    def _count(self, batch: Batch) -> None:
        counts, pixels = self._gears[batch.gear], batch.gear.pixels
        counts["batches"] += 1
        counts["pixels"] += pixels
        counts["padding"] += pixels - sum(tile.height * tile.width for _, tile in batch.rows)


@asynccontextmanager
async def open_scopes(
    device: Device, work: Sequence[tuple[Task[Any, Any], Model]], settings: Settings
) -> AsyncIterator[list[Scope[Any, Any]]]:
    """Running scopes on one device. One that loses its last lane stops them all."""
    scopes: list[Scope[Any, Any]] = []

    def stop_all(error: DeviceLostError) -> None:
        for scope in scopes:
            scope.stop(error)

    async with AsyncExitStack() as stack:

        async def open_scope(pair: tuple[Task[Any, Any], Model]) -> Scope[Any, Any]:
            task, model = pair
            streams = []
            for number in range(device.lanes):
                stream = _Stream(await stack.enter_async_context(Threads(1, f"{model.name}-lane")))
                stack.push_async_callback(stream.close)
                loaded = await stream.thread.run(stream.open, device, model, number, settings.slots)
                stream.thread.busy = 0.0  # loading is not running
                streams.append(stream)
            threads = await stack.enter_async_context(Threads(3 * settings.workers, model.name))
            return Scope(task, model.gears.fitted(loaded), streams, threads, settings, stop_all)

        scopes += await gather(open_scope, work)
        async with anyio.create_task_group() as tasks:
            for scope in scopes:
                tasks.start_soon(scope.run)
            try:
                yield scopes
            finally:
                tasks.cancel_scope.cancel()
