"""The reader's end of a stream of records, whether a pipeline, a store or a cluster makes them."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, closing, suppress
from typing import Self, TypeAlias

import anyio
from anyio.abc import TaskGroup
from anyio.streams.memory import MemoryObjectSendStream

from pipeline.concurrency import first_cause, in_own_task
from pipeline.records import Record
from pipeline.runner import InOrder
from pipeline.sources.inputs import Source
from pipeline.sources.progress import Progress

Delivery: TypeAlias = tuple[Source, Record]


class Deliveries(ABC):
    """An async iterator of records, for one reader. `skipped` counts hidden and stray files."""

    origin: Source
    """Where the latest record came from, as names need not be unique."""

    def __init__(self) -> None:
        self.skipped = 0
        self._sender, self._receiver = anyio.create_memory_object_stream[Delivery]()
        self._failure: BaseException | None = None

    @property
    def progress(self) -> Mapping[str, Progress]:
        """A snapshot of each source that is being read, by name."""
        return {}

    @abstractmethod
    def finish(self) -> None:
        """Take no more input."""

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Record:
        with suppress(anyio.EndOfStream, anyio.ClosedResourceError):
            self.origin, record = await self._receiver.receive()
            return record
        raise self._failure or StopAsyncIteration

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        async with in_own_task(self._producing()):
            yield self

    @abstractmethod
    async def _produce(self, deliverers: TaskGroup) -> None:
        """Its failure reaches the reader after all that `deliverers` still send."""

    def _deliver(self, order: InOrder[Delivery], tasks: TaskGroup) -> None:
        tasks.start_soon(_forward, order, self._sender.clone())

    @asynccontextmanager
    async def _producing(self) -> AsyncIterator[None]:
        async def produce() -> None:
            with self._sender:
                try:
                    await self._produce(tasks)
                except ExceptionGroup as group:
                    self._failure = first_cause(group)

        with self._receiver:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(produce)
                yield


async def _forward(order: InOrder[Delivery], sender: MemoryObjectSendStream[Delivery]) -> None:
    with sender, closing(order), suppress(anyio.EndOfStream):
        while True:
            await sender.send(await order.receive())
