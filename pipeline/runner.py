"""The plumbing, written once: queues, workers, timing, errors and order."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any, Generic, Protocol, TypeVar

import anyio
from anyio.abc import TaskGroup
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream

from pipeline.metrics import StageStats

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
        self._queues = [anyio.create_memory_object_stream[Any](queue_size) for _ in stages]
        self._meters = [_Meter() for _ in stages]
        self._started = perf_counter()

    def start(self, tasks: TaskGroup) -> None:
        for index, stage in enumerate(self._stages):
            for _ in range(stage.workers):
                tasks.start_soon(self._work, index, name=f"streamocr-{stage.name}")

    async def put(self, item: object) -> None:
        """Waits its turn for room. Raises `BrokenResourceError` if the chain closes first."""
        await _send(self._queues[0][0], item)

    def close(self) -> None:
        """Call it once the workers are cancelled."""
        for sender, receiver in self._queues:
            receiver.close()
            sender.close()

    def stats(self) -> dict[str, StageStats]:
        age = perf_counter() - self._started
        stats = {}
        for stage, meter, (queue, _) in zip(self._stages, self._meters, self._queues, strict=True):
            busy, blocked = meter.busy / stage.workers, meter.blocked / stage.workers
            queued = queue.statistics().current_buffer_used
            stats[stage.name] = StageStats(meter.items, busy, age - busy - blocked, blocked, queued)
        return stats

    async def _work(self, index: int) -> None:
        stage, meter, inbox = self._stages[index], self._meters[index], self._queues[index][1]
        while True:
            item = await _receive(inbox, stage.holder.deadline if stage.holder else None)
            received, busy = perf_counter(), 0.0
            if item is None and stage.holder:
                results = stage.holder.release(anyio.current_time())
            else:
                item = await stage.wait(item) if stage.wait else item
                began = perf_counter()
                results = await self._step(stage, item)
                busy = perf_counter() - began
                meter.items += 1
                meter.busy += busy
            for result in results:
                await _send(self._queues[index + 1][0], result)
            meter.blocked += perf_counter() - received - busy
            item = results = result = None  # type: ignore[assignment]  # idle, hold no pixels

    async def _step(self, stage: Stage, item: object) -> Iterable[Any]:
        if not self._wanted(item):
            self._drop(item, None)
            return ()
        try:
            return await stage.step(item)
        except Exception as error:
            error.add_note(f"in stage {stage.name}")
            self._drop(item, error)
            return ()


async def _send(queue: MemoryObjectSendStream[T], item: T) -> None:
    try:
        queue.send_nowait(item)  # saves a turn of the loop
    except anyio.WouldBlock:
        await queue.send(item)


async def _receive(queue: MemoryObjectReceiveStream[T], deadline: float | None) -> T | None:
    try:
        return queue.receive_nowait()
    except anyio.WouldBlock:
        if deadline is None:
            return await queue.receive()
    with anyio.CancelScope(deadline=deadline):
        return await queue.receive()
    return None


Emit = Callable[[T], Awaitable[None]]


class InOrder(Generic[T]):
    """Runs a few producers at once, and delivers what they emit in the order they were started.

    A producer keeps its place until all of its output is taken, so a slow reader holds back its
    own producers and nothing else.
    """

    def __init__(self, at_once: int, buffer: int) -> None:
        self._places = anyio.Semaphore(at_once)
        self._buffer = buffer
        self._started, self._outputs = anyio.create_memory_object_stream[
            MemoryObjectReceiveStream[T]
        ](at_once)
        self._current: MemoryObjectReceiveStream[T] | None = None
        self._open: set[MemoryObjectReceiveStream[T]] = set()

    async def start(self, tasks: TaskGroup, producer: Callable[[Emit[T]], Awaitable[None]]) -> None:
        await self._places.acquire()
        sender, receiver = anyio.create_memory_object_stream[T](self._buffer)
        self._open.add(receiver)
        self._started.send_nowait(receiver)

        async def produce() -> None:
            with sender:
                await producer(sender.send)

        tasks.start_soon(produce)

    def end(self) -> None:
        """No more producers will start."""
        self._started.close()

    async def receive(self) -> T:
        """Raises `EndOfStream` after the last item."""
        while True:
            output = self._current = self._current or await self._outputs.receive()
            try:
                return await output.receive()
            except anyio.EndOfStream:
                output.close()
                self._open.discard(output)
                self._current = None
                self._places.release()

    def close(self) -> None:
        self.end()
        self._outputs.close()
        for output in self._open:
            output.close()
