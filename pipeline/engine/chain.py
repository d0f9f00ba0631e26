"""The plumbing between stages, written once: queues, workers, timing and errors."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any, Protocol, TypeVar

import anyio
from anyio.abc import TaskGroup

from streamocr.pipeline.engine.stats import StageStats

T = TypeVar("T")


class Holder(Protocol):
    """Keeps items back until a deadline on the loop's clock."""

    @property
    def deadline(self) -> float | None: ...

    def release(self, now: float) -> Iterable[Any]: ...


@dataclass(frozen=True)
class Stage:
    """`step` turns one item into any number. `wait` comes first, and is not counted as work."""

    name: str
    step: Callable[[Any], Awaitable[Iterable[Any]]]
    workers: int = 1
    wait: Callable[[Any], Awaitable[Any]] | None = None
    holder: Holder | None = None


@dataclass(slots=True)
class _Meter:
    items: int = 0
    busy: float = 0.0
    blocked: float = 0.0


class Chain:
    """Stages joined by bounded queues.

    An item that is no longer `wanted`, or whose step fails, goes to `drop`, and the rest go on.
    """

    def __init__(
        self,
        stages: Sequence[Stage],
        queue_size: int,
        wanted: Callable[[Any], bool],
        drop: Callable[[Any, Exception | None], None],
    ) -> None:
        self._stages = stages
        self._wanted = wanted
        self._drop = drop
        # anyio's queues cost twice as much.
        self._queues = [asyncio.Queue[Any](queue_size) for _ in stages]
        self._closed = False
        self._meters = [_Meter() for _ in stages]
        self._started = perf_counter()

    def start(self, tasks: TaskGroup) -> None:
        for index, stage in enumerate(self._stages):
            for _ in range(stage.workers):
                tasks.start_soon(self._work, index, name=f"streamocr-{stage.name}")

    async def put(self, item: object) -> None:
        """Waits its turn for room. Once the chain is closed, the item is discarded."""
        await self._queues[0].put(item)
        if self._closed:
            self.close()  # lets the next in line through

    def close(self) -> None:
        """Call it once the workers are cancelled."""
        self._closed = True
        for queue in self._queues:
            while not queue.empty():
                queue.get_nowait()

    def stats(self) -> dict[str, StageStats]:
        age = perf_counter() - self._started
        stats = {}
        for stage, meter, queue in zip(self._stages, self._meters, self._queues, strict=True):
            busy, blocked = meter.busy / stage.workers, meter.blocked / stage.workers
            queued = queue.qsize()
            stats[stage.name] = StageStats(meter.items, busy, age - busy - blocked, blocked, queued)
        return stats

    async def _work(self, index: int) -> None:
        stage, inbox = self._stages[index], self._queues[index]
        while True:
            if stage.holder and (deadline := stage.holder.deadline) is not None and inbox.empty():
                await self._handle(index, await _get_before(inbox, deadline))
            else:
                await self._handle(index, await inbox.get())

    async def _handle(self, index: int, item: object) -> None:
        """No item means that the holder's deadline has passed."""
        stage, meter = self._stages[index], self._meters[index]
        received = began = ended = perf_counter()
        results: Iterable[Any] = ()
        if item is None and stage.holder:
            results = stage.holder.release(asyncio.get_running_loop().time())
        else:
            if stage.wait:
                item = await stage.wait(item)
                began = perf_counter()
            try:
                if self._wanted(item):
                    results = await stage.step(item)
                else:
                    self._drop(item, None)
            except Exception as error:
                error.add_note(f"in stage {stage.name}")
                self._drop(item, error)
            ended = perf_counter()
            meter.items += 1
            meter.busy += ended - began
        for result in results:
            await self._queues[index + 1].put(result)
        meter.blocked += perf_counter() - received - (ended - began)


async def _get_before(queue: asyncio.Queue[T], deadline: float) -> T | None:
    with anyio.CancelScope(deadline=deadline):
        return await queue.get()
    return None
