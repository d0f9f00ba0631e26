"""Worker threads with a cheap hop.

Each item makes four hops. Here one costs well under half of what `concurrent.futures` or anyio
take, as calls need no locks and those that end together wake the loop once.
"""

import asyncio
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from contextlib import asynccontextmanager, suppress
from queue import SimpleQueue
from typing import Any, Generic, Self, TypeVar

import anyio

from streamocr.pipeline.engine.concurrency import wait_out
from streamocr.stages.errors import SetupError

T = TypeVar("T")


class Call(Generic[T]):
    """One call on a thread. Only one task may wait for it at a time."""

    __slots__ = ("args", "done", "error", "function", "result", "waiter", "withdrawn")
    result: T

    def __init__(self, function: Callable[..., T], args: tuple[Any, ...]) -> None:
        self.function, self.args = function, args
        self.error: BaseException | None = None
        self.waiter: asyncio.Future[None] | None = None
        self.done = self.withdrawn = False

    async def wait(self) -> None:
        """Cancelling ends only the wait."""
        if not self.done:
            self.waiter = asyncio.get_running_loop().create_future()
            await self.waiter

    async def outcome(self) -> T:
        await self.wait()
        if self.error:
            raise self.error
        return self.result


class Threads:
    """Up to `count` threads of our own, so the host's pool is left alone. Calls start in order."""

    def __init__(self, count: int, name: str) -> None:
        self._count, self._name = count, f"streamocr-{name}"
        self._loop = asyncio.get_running_loop()
        self._threads: list[threading.Thread] = []
        self._queue = SimpleQueue[Call[Any] | None]()
        self._ended = deque[Call[Any]]()
        self._unfinished = 0
        self._drained: asyncio.Future[None] | None = None
        self._wake_is_due = self._closed = False

    def submit(self, function: Callable[..., T], *args: Any) -> Call[T]:
        if self._closed:
            raise SetupError("the pipeline is closed")
        self._unfinished += 1
        if len(self._threads) < min(self._unfinished, self._count):
            self._threads.append(threading.Thread(target=self._serve, name=self._name, daemon=True))
            self._threads[-1].start()
        call = Call(function, args)
        self._queue.put(call)
        return call

    async def run(self, function: Callable[..., T], *args: Any) -> T:
        """When cancelled, waits for the call if it has begun: it may be writing to a buffer."""
        call = self.submit(function, *args)
        try:
            return await call.outcome()
        except asyncio.CancelledError:
            call.withdrawn = True
            await wait_out(asyncio.ensure_future(call.wait()))
            raise

    @asynccontextmanager
    async def iterate(self, items: Generator[T]) -> AsyncIterator[AsyncIterator[T]]:
        """Runs a generator on these threads, one item at a time, and closes it there."""

        async def pulled(boxes: Iterator[list[T]]) -> AsyncIterator[T]:
            while box := await self.run(next, boxes, None):
                yield box[0]

        try:
            yield pulled([item] for item in items)  # boxed, so that only the end is None
        finally:
            with anyio.CancelScope(shield=True):
                await self.run(items.close)

    def close(self, *, join: bool) -> None:
        self._closed = True
        for _ in self._threads:
            self._queue.put(None)
        for thread in self._threads if join else ():
            thread.join()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._closed = True
        try:
            if self._unfinished:  # joining now would hold up the loop
                self._drained = self._loop.create_future()
                await wait_out(self._drained)
        finally:
            self.close(join=True)

    def _serve(self) -> None:
        while call := self._queue.get():
            try:
                if not call.withdrawn:
                    call.result = call.function(*call.args)
            except BaseException as error:
                call.error = error
            self._ended.append(call)
            del call  # an idle thread must hold no picture
            if not self._wake_is_due:
                self._wake_is_due = True
                with suppress(RuntimeError):  # the loop has closed, and nobody waits
                    self._loop.call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        self._wake_is_due = False  # first, so that a call ending from now on wakes us again
        while self._ended:
            call = self._ended.popleft()
            self._unfinished -= 1
            call.done = True
            if call.waiter and not call.waiter.done():
                call.waiter.set_result(None)
        if self._drained and not self._unfinished and not self._drained.done():
            self._drained.set_result(None)
