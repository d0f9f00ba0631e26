"""A scope: one model and one chain of the six stages."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from time import perf_counter
from typing import Any, Generic, TypeVar

import anyio
from anyio.abc import TaskGroup

from streamocr.pipeline.config.settings import Settings
from streamocr.pipeline.engine.chain import Chain, Stage
from streamocr.pipeline.engine.concurrency import gather
from streamocr.pipeline.engine.lanes import LanePool, open_lane
from streamocr.pipeline.engine.stats import GearStats, ScopeStats
from streamocr.pipeline.engine.threads import Threads
from streamocr.stages.devices.protocol import Device
from streamocr.stages.errors import DeviceLostError, SetupError
from streamocr.stages.execute import execute
from streamocr.stages.models.model import Model
from streamocr.stages.postprocess import postprocess
from streamocr.stages.preprocess import preprocess
from streamocr.stages.profile_select import ProfileSelector
from streamocr.stages.set_dims import set_dims
from streamocr.stages.shape_resolve import shape_resolve
from streamocr.stages.shapes.gearbox import AnyGear, Gearbox
from streamocr.stages.task import Task
from streamocr.stages.work import (
    Assigned,
    Batch,
    Bound,
    Resolved,
    Running,
    Sampled,
    Submission,
    Work,
)

Request = TypeVar("Request")
Result = TypeVar("Result")


class _LaneLostError(Exception):
    """Other lanes may still do the work."""


class Scope(Generic[Request, Result]):
    def __init__(
        self,
        task: Task[Request, Result],
        gears: Gearbox,
        pool: LanePool,
        threads: Threads,
        settings: Settings,
    ) -> None:
        self.task, self._pool, self._threads = task, pool, threads
        self._selector = ProfileSelector(gears, settings.batch_deadline)
        self._callers: dict[Submission, asyncio.Future[None]] = {}
        self._gears: defaultdict[AnyGear, GearStats] = defaultdict(GearStats)
        self._stopped: Exception | None = None
        self._running = anyio.CancelScope()
        stages = [
            Stage("preprocess", self._preprocess, settings.workers),
            Stage("profile-select", self._profile_select, holder=self._selector),
            Stage("set-dims", self._set_dims, settings.workers, wait=self._take_slot),
            Stage("execute", self._execute),
            Stage("shape-resolve", self._shape_resolve, pool.slots, wait=self._completion),
            Stage("postprocess", self._postprocess, settings.workers),
        ]
        self._chain = Chain(stages, settings.queue_size, _is_wanted, self._drop)

    async def submit(self, requests: Sequence[Request]) -> list[Result]:
        """Results in the order of `requests`. If cancelled, the stages drop what is left."""
        while not self._stopped:
            # The work of a lost lane starts over from here, so that the queues need no cycle.
            with suppress(_LaneLostError):
                return await self._attempt(Submission(requests))
        raise self._stopped

    async def _attempt(self, submission: Submission) -> list[Result]:
        settled = self._callers[submission] = asyncio.get_running_loop().create_future()
        try:
            await self._chain.put(submission)
            await settled
        finally:
            submission.wanted = False
            del self._callers[submission]
        if submission.error:
            raise submission.error
        return [submission.results[index] for index in range(len(submission.requests))]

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
        for submission in self._callers:
            self._settle(submission, self._stopped)

    def stats(self) -> ScopeStats:
        lanes, now = self._pool.lanes, perf_counter()
        return ScopeStats(
            self._chain.stats(),
            {str(gear): stats for gear, stats in self._gears.items()},
            device_busy=sum(lane.busy for lane in lanes) / len(lanes),
            slots_in_use=self._pool.slots - sum(len(lane.free) for lane in lanes),
            running_for=max(now - (lane.running_since or now) for lane in lanes),
            lanes=sum(not lane.lost for lane in lanes),
        )

    async def _preprocess(self, submission: Submission) -> list[Sampled]:
        return [await self._threads.run(preprocess, self.task, submission)]

    async def _profile_select(self, sampled: Sampled) -> list[Batch]:
        return self._selector.add(sampled, asyncio.get_running_loop().time())

    async def _take_slot(self, batch: Batch) -> Assigned:
        return Assigned(batch, await self._pool.take())

    async def _set_dims(self, assigned: Assigned) -> list[Bound]:
        return [await self._threads.run(set_dims, assigned)]

    async def _execute(self, bound: Bound) -> list[Running]:
        self._gears[bound.batch.gear] = self._gears[bound.batch.gear].counting(bound.batch)
        return [execute(bound, self._pool.enqueue)]

    async def _completion(self, running: Running) -> Running:
        await running.completion.wait()
        if isinstance(error := running.completion.error, DeviceLostError):
            self._pool.retire(running.slot, error)  # even if nobody wants this batch any more
        return running

    async def _shape_resolve(self, running: Running) -> list[Resolved]:
        return [shape_resolve(running)]

    async def _postprocess(self, resolved: Resolved) -> list[None]:
        for submission in await self._threads.run(postprocess, self.task, resolved):
            self._settle(submission, submission.error)
        self._pool.free(resolved.slot)
        return []

    def _drop(self, work: Work, error: Exception | None) -> None:
        if isinstance(work, Assigned):
            self._pool.free(work.slot)
            if isinstance(error, DeviceLostError):
                self._pool.retire(work.slot, error)
                error = _LaneLostError()
        for submission in work.submissions:
            self._settle(submission, error)

    def _settle(self, submission: Submission, error: Exception | None) -> None:
        if submission.wanted and not self._callers[submission].done():
            submission.error = error
            self._callers[submission].set_result(None)
        submission.wanted = False


def _is_wanted(work: Work) -> bool:
    return any(submission.wanted for submission in work.submissions)


class Scopes(dict[str, Scope[Any, Any]]):
    """Running scopes by name. One that loses its last lane stops them all."""

    def __init__(
        self, device: Device, settings: Settings, stack: AsyncExitStack, tasks: TaskGroup
    ) -> None:
        self._device, self._settings, self._stack, self._tasks = device, settings, stack, tasks
        self._lost: DeviceLostError | None = None

    async def open(self, task: Task[Any, Any], model: Model) -> Scope[Any, Any]:
        device, settings = self._device, self._settings
        async with AsyncExitStack() as undo:
            enter, numbers = undo.enter_async_context, range(device.lanes)
            lanes = [await enter(open_lane(device, model, n, settings.slots)) for n in numbers]
            threads = await enter(Threads(3 * settings.workers, model.name))
            gears = model.gears.fitted(lanes[0].lane.signature)
            self._stack.push_async_exit(undo.pop_all())
        return Scope(task, gears, LanePool(lanes, self._stop_all), threads, settings)

    def start(self, name: str, scope: Scope[Any, Any]) -> None:
        self[name] = scope
        self._tasks.start_soon(scope.run)
        if self._lost:
            scope.stop(self._lost)

    def _stop_all(self, error: DeviceLostError) -> None:
        self._lost = error
        for scope in self.values():
            scope.stop(error)


@asynccontextmanager
async def open_scopes(
    device: Device, planned: Sequence[tuple[Task[Any, Any], Model]], settings: Settings
) -> AsyncIterator[Scopes]:
    """They are named after their models."""
    async with AsyncExitStack() as stack:
        scopes = Scopes(device, settings, stack, tasks := anyio.create_task_group())
        opened = await gather(lambda pair: scopes.open(*pair), planned)
        async with tasks:
            for (_, model), scope in zip(planned, opened, strict=True):
                scopes.start(model.name, scope)
            try:
                yield scopes
            finally:
                tasks.cancel_scope.cancel()
