"""The workers. Ray places them; a file borrows the idlest, and a lost one is replaced."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import anyio
import ray
from ray.exceptions import RayError, RayTaskError

from pipeline.cluster.luggage import Outfit
from pipeline.cluster.worker import Worker
from pipeline.settings import Settings
from stages.devices import parse_device
from stages.errors import SetupError

CPUS_A_WORKER = 2
ACCELERATORS = {"cuda": "GPU", "ascend": "NPU"}  # Ray's names for them
ATTEMPTS_TO_OPEN = 3
CLOSING_TIME = 10.0  # seconds

log = logging.getLogger("streamocr")


class Demand(NamedTuple):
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
    def resources(self) -> dict[str, int]:
        return {"CPU": self.cpus, **self.cards}

    def room_in(self, nodes: list[dict[str, float]]) -> int:
        wanted = self.resources.items()
        return sum(int(min(node.get(name, 0) // n for name, n in wanted)) for node in nodes)

    def __str__(self) -> str:
        return " and ".join(f"{count} {name}" for name, count in self.resources.items())


@dataclass(eq=False)
class Seat:
    actor: Any
    load: int = 0
    lost: anyio.Event = field(default_factory=anyio.Event)


class Pool:
    def __init__(self, demand: Demand, outfit: Outfit, size: int, files_each: int) -> None:
        self.seats: list[Seat] = []
        self._demand, self._size, self._files_each = demand, size, files_each
        self._outfit = ray.put(outfit)
        self._changed = anyio.Condition()
        self._failures: list[SetupError] = []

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
    async def borrow(self, *, alone: bool) -> AsyncIterator[Seat]:
        load = self._files_each if alone else 1
        async with self._changed:
            while not (seat := self._idlest(load)):
                await self._changed.wait()
            seat.load += load
        try:
            yield seat
        finally:
            seat.load -= load
            await self._announce()

    def _idlest(self, load: int) -> Seat | None:
        if len(self._failures) == self._size:
            raise self._failures[0]
        free = (s for s in self.seats if s.load + load <= self._files_each and not s.lost.is_set())
        return min(free, key=lambda seat: seat.load, default=None)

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
        if self.seats:
            log.warning("%s", self._failures[-1])
        await self._announce()

    async def _serve(self) -> None:
        cards = dict(self._demand.cards)
        asked = {"num_cpus": self._demand.cpus, "num_gpus": cards.pop("GPU", 0), "resources": cards}
        seat = Seat(_Actor.options(**asked).remote())
        try:
            await seat.actor.open.remote(self._outfit)
            self.seats.append(seat)
            await self._announce()
            await seat.lost.wait()
        finally:
            if seat in self.seats:
                self.seats.remove(seat)
                grace = 0 if seat.lost.is_set() else CLOSING_TIME
                with anyio.move_on_after(grace, shield=True), suppress(RayError):
                    await seat.actor.close.remote()
            ray.kill(seat.actor)


_Actor = ray.remote(Worker)
