"""The actor: one pipeline, and the files that it is reading. Each is known by a ticket."""

from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, NamedTuple

import anyio
import cv2

from pipeline.api import Pipeline
from pipeline.cluster.luggage import Fingerprint, Outfit
from pipeline.metrics import Stats
from pipeline.records import Checkpoint, Frame, Record
from pipeline.sources.inputs import Source
from pipeline.streaming import RecordStream


class Step(NamedTuple):
    """Records up to a place from which another worker could go on: a page or a checkpoint."""

    records: list[Record]
    last: bool = False
    stray: bool = False


@dataclass
class _Reading:
    lifetime: AsyncExitStack = field(default_factory=AsyncExitStack)
    upload: IO[bytes] | None = None
    stream: RecordStream | None = None


class Worker:
    """The driver pulls each step, so a worker is never more than a stream's buffer ahead."""

    def __init__(self) -> None:
        cv2.setNumThreads(1)  # the stages already use every core
        self._lifetime = AsyncExitStack()
        self._readings: dict[int, _Reading] = {}

    async def open(self, outfit: Outfit) -> None:
        with TemporaryDirectory(prefix="streamocr-") as folder:
            await anyio.to_thread.run_sync(_unpack, outfit.models, Path(folder))
            self._ocr = Pipeline(**outfit.settings | {"models": folder})
            await self._lifetime.enter_async_context(self._ocr)

    async def close(self) -> None:
        for ticket in list(self._readings):
            await self.drop(ticket)
        await self._lifetime.aclose()

    async def stats(self) -> Stats:
        return self._ocr.stats()

    async def sees(self, file: Fingerprint | None) -> bool:
        return file is not None and await anyio.to_thread.run_sync(file.is_here)

    async def receive(self, ticket: int, chunk: bytes) -> None:
        reading = self._readings.setdefault(ticket, _Reading())
        if reading.upload is None:  # it has no name, so that a killed worker leaves nothing behind
            reading.upload = reading.lifetime.enter_context(TemporaryFile())  # noqa: SIM115
        await anyio.to_thread.run_sync(reading.upload.write, chunk)

    async def start(
        self, ticket: int, source: Source, preset: str, pages: str | None, resume: Checkpoint | None
    ) -> None:
        reading = self._readings.setdefault(ticket, _Reading())
        if reading.upload:
            reading.upload.flush()
            source = replace(source, content=Path(f"/proc/self/fd/{reading.upload.fileno()}"))
        with TemporaryDirectory(prefix="streamocr-") as folder:
            (path := Path(folder, "preset.yaml")).write_text(preset)
            stream = self._ocr.stream(source, preset=path, pages=pages, updates=True, resume=resume)
            reading.stream = await reading.lifetime.enter_async_context(stream)

    async def step(self, ticket: int) -> Step:
        stream = self._readings[ticket].stream
        assert stream
        records = []
        async for record in stream:
            records.append(record)
            if isinstance(record, Checkpoint) or (
                isinstance(record, Frame) and record.time is None
            ):
                return Step(records)
        return Step(records, last=True, stray=bool(stream.skipped))

    async def finish(self, ticket: int) -> None:
        if (reading := self._readings.get(ticket)) and reading.stream:
            reading.stream.finish()

    async def drop(self, ticket: int) -> None:
        if reading := self._readings.pop(ticket, None):
            await reading.lifetime.aclose()


def _unpack(files: dict[str, bytes], folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
