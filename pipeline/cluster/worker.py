"""The actor: one pipeline, which reads files for the driver."""

from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import AsyncExitStack, ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile

import cv2

from streamocr.pipeline.cluster.transfer import Fingerprint, WorkerSetup
from streamocr.pipeline.engine.concurrency import Stop
from streamocr.pipeline.engine.stats import Stats
from streamocr.pipeline.read.cursor import Cursor, Step, steps
from streamocr.pipeline.read.stream import open_stream
from streamocr.pipeline.sources.inputs import Source


class Worker:
    def __init__(self) -> None:
        cv2.setNumThreads(1)  # the stages already use every core
        self._lifetime, self._stop = AsyncExitStack(), Stop()

    async def open(self, setup: WorkerSetup) -> int:
        """Gives the number of pictures that it should read at once."""
        self._ocr = await self._lifetime.enter_async_context(setup.pipeline())
        return self._ocr.reader.in_flight

    async def close(self) -> None:
        await self._lifetime.aclose()

    async def stats(self) -> Stats:
        return self._ocr.stats()

    async def sees(self, file: Fingerprint) -> bool:
        return await self._ocr.reader.threads.run(file.is_here)

    async def finish(self) -> None:
        """From now on, anything longer than a single picture ends where it is."""
        self._stop.request()

    async def read(
        self, source: Source, chunks: Sequence[Awaitable[bytes]], cursor: Cursor, is_long: bool
    ) -> AsyncIterator[Step]:
        """`chunks` are the file, if its path leads to no such file here."""
        reader = self._ocr.reader
        with ExitStack() as stack:
            if chunks:  # it has no name, so that a killed worker leaves nothing behind
                file = stack.enter_context(TemporaryFile())
                for chunk in chunks:
                    await reader.threads.run(file.write, await chunk)
                file.flush()
                source = replace(source, content=Path(f"/proc/self/fd/{file.fileno()}"))
            async with open_stream(reader, [source], resume=cursor) as stream:
                if is_long:
                    stack.enter_context(self._stop.calling(stream.finish))
                async for step in steps(stream):
                    yield step
