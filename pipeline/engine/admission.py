"""Which pictures may be in memory at once. Large ones wait for each other, not for small ones."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext

import anyio

LARGE = 16_000_000  # pixels; a phone's photo has fewer
LARGE_AT_ONCE = 150_000_000  # at its peak, decoding takes about 10 bytes for each


class Admission:
    def __init__(self, in_flight: int) -> None:
        self._small = anyio.Semaphore(in_flight)
        self._line = anyio.Lock()
        self._freed = anyio.Event()
        self._held = 0

    def alone(self, pixels: int) -> AbstractAsyncContextManager[object]:
        """For a picture that any number of callers may bring."""
        return self._large(pixels) if pixels > LARGE else self._small

    def in_stream(self, pixels: int) -> AbstractAsyncContextManager[object]:
        """A stream limits the number of its own pictures."""
        return self._large(pixels) if pixels > LARGE else nullcontext()

    @asynccontextmanager
    async def _large(self, pixels: int) -> AsyncIterator[None]:
        async with self._line:  # in order, or the largest would never get its turn
            while self._held and self._held + pixels > LARGE_AT_ONCE:
                self._freed = anyio.Event()
                await self._freed.wait()
            self._held += pixels
        try:
            yield
        finally:
            self._held -= pixels
            self._freed.set()
