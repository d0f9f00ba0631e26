"""Threads and tasks that never outlive the block that owns them."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, ParamSpec, Self, TypeVar

import anyio

T = TypeVar("T")
Item = TypeVar("Item")
P = ParamSpec("P")


class Threads(ThreadPoolExecutor):
    """A pool of our own: the host's is left alone, and a hop costs a third of anyio's."""

    def __init__(self, count: int, name: str) -> None:
        super().__init__(count, f"streamocr-{name}")

    async def run(self, function: Callable[..., T], *args: Any) -> T:
        """When cancelled, waits for a call that has begun: it may be writing to a buffer."""
        call = self.submit(function, *args)
        try:
            await finished(call)
        except asyncio.CancelledError:
            if not call.cancel():
                await _wait_out(asyncio.ensure_future(finished(call)))
            raise
        return call.result()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        # Queued last, so that the joins that follow hold up the loop for no running call.
        with anyio.CancelScope(shield=True):
            await self.run(int)
        self.shutdown()


class TimedThread(Threads):
    """One thread, which counts the seconds that it works."""

    def __init__(self, name: str) -> None:
        super().__init__(1, name)
        self.busy = 0.0

    def submit(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        def timed() -> T:
            started = time.perf_counter()
            try:
                return function(*args, **kwargs)
            finally:
                self.busy += time.perf_counter() - started

        return super().submit(timed)


async def finished(call: Future[Any]) -> None:
    """Waits for `call`, leaving its outcome to be collected. Cancelling ends only the wait."""
    loop = asyncio.get_running_loop()
    signal = loop.create_future()

    def wake() -> None:
        if not signal.done():
            signal.set_result(None)

    call.add_done_callback(lambda _: loop.is_closed() or loop.call_soon_threadsafe(wake))
    await signal


async def _wait_out(future: asyncio.Future[Any]) -> None:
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
        await _wait_out(owner)
        if not owner.cancelled() and (error := owner.exception()):
            raise first_cause(error)


async def gather(function: Callable[[Item], Awaitable[T]], items: Sequence[Item]) -> list[T]:
    """Results in order. The first failure cancels the rest and is raised bare."""
    if len(items) == 1:
        return [await function(items[0])]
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
