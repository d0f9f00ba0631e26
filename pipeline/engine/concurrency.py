"""Tasks that never outlive the block that owns them, their order, and how they are stopped."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from typing import Any, Generic, TypeVar

import anyio
from anyio.abc import TaskGroup

T = TypeVar("T")
Item = TypeVar("Item")
Emit = Callable[[T], Awaitable[None]]


class Stop:
    """A request to stop, which is never taken back."""

    def __init__(self) -> None:
        self.requested = False
        self._callbacks: list[Callable[[], object]] = []

    def request(self) -> None:
        self.requested = True
        for callback in self._callbacks:
            callback()

    @contextmanager
    def calling(self, callback: Callable[[], object]) -> Iterator[None]:
        """Calls back if the request comes during the block, or has come already."""
        if self.requested:
            callback()
        self._callbacks.append(callback)
        try:
            yield
        finally:
            self._callbacks.remove(callback)

    @contextmanager
    def cancelling(self) -> Iterator[None]:
        with anyio.CancelScope() as scope, self.calling(scope.cancel):
            yield

    async def wait(self) -> None:
        with self.cancelling():
            await anyio.sleep_forever()


class InOrder(Generic[T]):
    """Runs a few producers at once, and delivers what they emit in the order they were started.

    A producer keeps its place until all of its output is taken, so a slow reader holds back its
    own producers and nothing else. Its failure is raised in `tasks` when its turn comes.
    """

    def __init__(self, tasks: TaskGroup, deliver: Emit[T], at_once: int, buffer: int) -> None:
        self._tasks, self._deliver, self._buffer = tasks, deliver, buffer
        self._places = anyio.Semaphore(at_once)
        self._delivered: anyio.Event | None = None

    async def start(self, producer: Callable[[Emit[T]], Awaitable[None]]) -> None:
        await self._places.acquire()
        turn, self._delivered = self._delivered, anyio.Event()
        self._tasks.start_soon(self._run, producer, turn, self._delivered)

    async def drain(self) -> None:
        if self._delivered:
            await self._delivered.wait()

    async def _run(
        self,
        producer: Callable[[Emit[T]], Awaitable[None]],
        turn: anyio.Event | None,
        delivered: anyio.Event,
    ) -> None:
        sender, receiver = anyio.create_memory_object_stream[T](self._buffer)
        failure = None

        async def forward() -> None:
            if turn:
                await turn.wait()
            async for item in receiver:
                await self._deliver(item)

        with receiver:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(forward)
                try:
                    with sender:
                        await producer(sender.send)
                except Exception as error:
                    failure = error
        if failure:
            raise failure
        delivered.set()
        self._places.release()


async def wait_out(future: asyncio.Future[Any]) -> None:
    """Holds back both anyio's and asyncio's cancellation until `future` is done."""
    cancelled = None
    with anyio.CancelScope(shield=True):
        while not future.done():
            try:
                await asyncio.wait([future])
            except asyncio.CancelledError as error:
                cancelled = error
    if cancelled:
        raise cancelled


@asynccontextmanager
async def in_own_task(block: AbstractAsyncContextManager[T]) -> AsyncIterator[T]:
    """Enters and leaves `block` in a task of its own.

    The caller's cancellation then cannot cut its cleanup short, and its task groups neither wrap
    the caller's exceptions nor cancel the caller.
    """
    entered: asyncio.Future[T] = asyncio.get_running_loop().create_future()
    lifetime = anyio.CancelScope()

    async def own() -> None:
        with lifetime:
            async with block as value:
                entered.set_result(value)
                await anyio.sleep_forever()

    owner = asyncio.create_task(own(), name="streamocr")
    try:
        either: list[asyncio.Future[Any]] = [entered, owner]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if entered.done():
            yield entered.result()
    finally:
        lifetime.cancel()
        await wait_out(owner)
        if not owner.cancelled() and (error := owner.exception()):
            raise first_cause(error)


async def gather(function: Callable[[Item], Awaitable[T]], items: Sequence[Item]) -> list[T]:
    """Results in order. The first failure cancels the rest and is raised bare."""
    if len(items) <= 1:
        return [await function(item) for item in items]
    results: dict[int, T] = {}

    async def collect(index: int) -> None:
        results[index] = await function(items[index])

    try:
        async with anyio.create_task_group() as tasks:
            for index in range(len(items)):
                tasks.start_soon(collect, index)
    except ExceptionGroup as group:
        failure = first_cause(group)
    else:
        return [results[index] for index in range(len(items))]
    raise failure


def first_cause(error: BaseException) -> BaseException:
    return first_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
