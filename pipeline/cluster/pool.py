"""The workers. Ray places them; a file borrows the idlest, and a lost one is replaced."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import anyio
import ray
from ray.exceptions import RayError, RayTaskError

from streamocr.pipeline.cluster.transfer import WorkerSetup
from streamocr.pipeline.cluster.worker import Worker
from streamocr.pipeline.config.settings import Settings
from streamocr.stages.devices import parse_device
from streamocr.stages.errors import SetupError

CPUS_A_WORKER = 2
ACCELERATORS = {"cuda": "GPU", "ascend": "NPU"}  # Ray's names for them
ATTEMPTS_TO_OPEN = 3
CLOSING_TIME = 10.0  # seconds

log = logging.getLogger("streamocr")


class Resources(NamedTuple):
    """What each worker asks Ray for."""

    device: str
    cpus: int
    cards: dict[str, int]

    @classmethod
    def of(cls, settings: Settings, nodes: list[dict[str, float]]) -> Self:
        device, _ = parse_device("cpu" if settings.device == "auto" else settings.device)
        if ":" in settings.device:
            raise SetupError(f"Ray hands out the cards: with --ray, use --device {device}")
        largest = int(max(node.get("CPU", 0) for node in nodes))
        cpus = settings.threads or min(CPUS_A_WORKER, largest or CPUS_A_WORKER)
        return cls(device, cpus, {ACCELERATORS[device]: 1} if device in ACCELERATORS else {})

    @property
    def amounts(self) -> dict[str, int]:
        return {"CPU": self.cpus, **self.cards}

    def room_in(self, nodes: list[dict[str, float]]) -> int:
        wanted = self.amounts.items()
        return sum(int(min(node.get(name, 0) // n for name, n in wanted)) for node in nodes)

    def __str__(self) -> str:
        return " and ".join(f"{count} {name}" for name, count in self.amounts.items())


@dataclass(eq=False)
class WorkerHandle:
    actor: Any
    load: int = 0
    lost: anyio.Event = field(default_factory=anyio.Event)


class Pool:
    def __init__(self, each: Resources, setup: WorkerSetup, size: int) -> None:
        self.workers: list[WorkerHandle] = []
        self._each, self._setup, self._size = each, ray.put(setup), size
        self._files_each = 1  # until a worker has said
        self._changed = anyio.Condition()
        self._failures: list[SetupError] = []

    @property
    def capacity(self) -> int:
        return self._size * self._files_each

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        """Opens as soon as one worker is ready. The others join when they are."""
        async with anyio.create_task_group() as tasks:
            for _ in range(self._size):
                tasks.start_soon(self._keep_one)
            async with self.borrow(alone=False):
                pass
            yield self

    @asynccontextmanager
    async def borrow(self, *, alone: bool) -> AsyncIterator[WorkerHandle]:
        load = self._files_each if alone else 1
        async with self._changed:
            while not (worker := self._idlest(load)):
                await self._changed.wait()
            worker.load += load
        try:
            yield worker
        finally:
            worker.load -= load
            await self._announce()

    def _idlest(self, load: int) -> WorkerHandle | None:
        if len(self._failures) == self._size:
            raise self._failures[0]
        free = (
            w for w in self.workers if w.load + load <= self._files_each and not w.lost.is_set()
        )
        return min(free, key=lambda worker: worker.load, default=None)

    async def _announce(self) -> None:
        with anyio.CancelScope(shield=True):
            async with self._changed:
                self._changed.notify_all()

    async def _keep_one(self) -> None:
        """A new actor takes a lost one's place, so that no call meets a half-restarted one."""
        failed = 0
        while failed < ATTEMPTS_TO_OPEN:
            try:
                await self._serve()
                failed = 0
                log.warning("a worker was lost; another takes over its files")
            except RayTaskError as error:  # it lives, but its pipeline does not open
                failed, problem = ATTEMPTS_TO_OPEN, str(error.cause)
            except RayError as error:
                failed, problem = failed + 1, str(error).strip().splitlines()[-1]
        self._failures.append(SetupError(f"a worker cannot start: {problem}"))
        if self.workers:
            log.warning("%s", self._failures[-1])
        await self._announce()

    async def _serve(self) -> None:
        cards = dict(self._each.cards)
        asked = {"num_cpus": self._each.cpus, "num_gpus": cards.pop("GPU", 0), "resources": cards}
        worker = WorkerHandle(_Actor.options(**asked).remote())
        try:
            self._files_each = await worker.actor.open.remote(self._setup)
            self.workers.append(worker)
            await self._announce()
            await worker.lost.wait()
        finally:
            if worker in self.workers:
                self.workers.remove(worker)
                grace = 0 if worker.lost.is_set() else CLOSING_TIME
                with anyio.move_on_after(grace, shield=True), suppress(RayError):
                    await worker.actor.close.remote()
            ray.kill(worker.actor)


_Actor = ray.remote(Worker)
