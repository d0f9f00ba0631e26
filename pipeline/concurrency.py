"""Tasks that never outlive the block that owns them."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, TypeVar

import anyio

T = TypeVar("T")
Item = TypeVar("Item")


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
