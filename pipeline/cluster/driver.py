"""A cluster that stands in for a `Pipeline`: the same streams of the same records."""

import logging
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from typing import Any, Self

import anyio
import ray
from anyio.abc import TaskGroup

from pipeline.cluster.errand import Errand
from pipeline.cluster.luggage import outfit_for, preset_of
from pipeline.cluster.pool import Demand, Pool
from pipeline.concurrency import in_own_task
from pipeline.config import for_source
from pipeline.delivery import Deliveries
from pipeline.metrics import Stats
from pipeline.records import UPDATES, Checkpoint
from pipeline.settings import Settings
from pipeline.settings.sources import SourceOptions
from pipeline.sources.inputs import Source
from stages.errors import SetupError

log = logging.getLogger("streamocr")


class Cluster:
    """Needs a connection to Ray. Without `workers`, it starts as many as there is room for."""

    def __init__(self, settings: Settings, workers: int | None = None) -> None:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        demand = Demand.of(settings, nodes)
        size = workers or demand.room_in(nodes)
        if not size:
            raise SetupError(
                f"no node of the cluster has {demand} for a worker; "
                "if it scales itself, say how many to wait for with --ray-workers"
            )
        log.info("starting %d worker%s with %s each", size, "s" * (size > 1), demand)
        files_each = settings.in_flight or (8 if demand.cards else 2 * demand.cpus)
        outfit = outfit_for(settings, device=demand.device, threads=demand.cpus)
        self._pool = Pool(demand, outfit, size, files_each)
        self._lifetime = AsyncExitStack()
        self._window = 4 * size * files_each  # the others go on while one file is slow
        self.settings = settings.model_copy(update={"in_flight": min(self._window, 1024)})

    async def __aenter__(self) -> Self:
        await self._lifetime.enter_async_context(in_own_task(self._pool.running()))
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._lifetime.aclose()

    def stats(self) -> Stats:
        """Those of one worker."""
        seats = self._pool.seats
        return ray.get(seats[0].actor.stats.remote()) if seats else Stats("no worker", {})

    @asynccontextmanager
    async def stream(
        self,
        inputs: Source | Iterable[Source],
        *,
        updates: bool = False,
        resume: Checkpoint | None = None,
        **options: Any,
    ) -> AsyncIterator["ClusterStream"]:
        """As `Pipeline.stream`, but of sources that are found and named. `resume` takes one."""
        settings = for_source(self.settings, SourceOptions(**options))
        sources = [inputs] if isinstance(inputs, Source) else inputs
        stream = ClusterStream(self._pool, sources, settings, self._window, updates, resume)
        async with stream.running():
            yield stream


class ClusterStream(Deliveries):
    def __init__(
        self,
        pool: Pool,
        sources: Iterable[Source],
        settings: Settings,
        window: int,
        updates: bool,
        resume: Checkpoint | None,
    ) -> None:
        super().__init__()
        self._pool, self._sources, self._settings = pool, sources, settings
        self._updates, self._resume = updates, resume
        self._started, self._errands = anyio.create_memory_object_stream[Errand](window)
        self._open: set[Errand] = set()
        self._admission = anyio.CancelScope()

    def finish(self) -> None:
        self._admission.cancel()
        for errand in self._open:
            errand.finish()

    async def _produce(self, deliverers: TaskGroup) -> None:
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._deliver_in_order)
                with self._started, self._admission:
                    await self._admit_all(tasks)
        finally:
            self._errands.close()
            for errand in self._open:
                errand.close()

    async def _admit_all(self, tasks: TaskGroup) -> None:
        preset, pages = preset_of(self._settings), self._settings.pages
        errands = (Errand(source, preset, pages) for source in self._sources)
        while errand := await anyio.to_thread.run_sync(next, errands, None):
            errand.resume, self._resume = self._resume, None
            self._open.add(errand)
            await self._started.send(errand)
            tasks.start_soon(errand.run, self._pool)

    async def _deliver_in_order(self) -> None:
        videos_named = Counter[str]()
        async for errand in self._errands:
            namesakes = videos_named[errand.origin.name]
            async for record in errand.records():
                if isinstance(record, Checkpoint):
                    record = replace(record, namesakes=namesakes)
                if self._updates or not isinstance(record, UPDATES):
                    await self._sender.send((errand.origin, record))
            if errand.is_video:
                videos_named[errand.origin.name] += 1
            self.skipped += errand.stray
            self._open.remove(errand)
            errand.close()
