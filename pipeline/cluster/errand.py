"""One file read on the cluster, by as many workers as it takes."""

import itertools
import pickle
from collections.abc import AsyncIterator
from dataclasses import replace
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

import anyio
from ray.exceptions import RayError, RayTaskError

from pipeline.cluster.luggage import Fingerprint
from pipeline.cluster.pool import Pool
from pipeline.cluster.worker import Step
from pipeline.records import Checkpoint, Error, Frame, Record
from pipeline.sources.inputs import Source
from pipeline.sources.media import survey
from stages.errors import DeviceLostError, InputError, SetupError, as_input_error

MOST_LOSSES = 3  # of workers in a row, with no progress; the file is then taken to be the cause
CHUNK_BYTES = 8 * 2**20
BYTES_IN_MEMORY = 256 * 2**10

_tickets = itertools.count()


class Errand:
    """Its records wait on disk for their turn, so a long video holds up no other worker."""

    def __init__(self, source: Source, preset: str, pages: str | None) -> None:
        """Looks at the file, so that one which cannot be read is never sent."""
        self.origin = self._source = source
        self._preset = preset
        self.resume: Checkpoint | None = None
        self.is_video = self.stray = self._finishing = False
        self._pages: list[int] = []
        self._file: Fingerprint | None = None
        try:
            contents = survey(source)
            self.is_video, self._pages = contents.kind == "video", contents.chosen(pages)
            if isinstance(source.content, Path):
                with as_input_error():
                    self._file = Fingerprint.of(source.content)
                self._source = replace(source, content=self._file.path)
        except InputError as error:
            self._source = replace(source, content=error)
        self._is_long = self.is_video or len(self._pages) > 1
        self._next_page = self._losses = 0
        self._is_suspect = False
        self._running: tuple[Any, int] | None = None
        self._backlog = SpooledTemporaryFile(BYTES_IN_MEMORY)  # noqa: SIM115  # see `close`
        self._added, self._offsets = anyio.create_memory_object_stream[int](float("inf"))

    async def run(self, pool: Pool) -> None:
        with self._added:
            while self._losses < MOST_LOSSES:
                # After a loss it goes alone, so that a file that kills workers harms no other.
                async with pool.borrow(alone=self._is_long or self._is_suspect) as seat:
                    if await self._attempt(seat.actor):
                        return
                    seat.lost.set()
                    self._is_suspect = True
            self._fail(f"{MOST_LOSSES} workers in a row were lost while reading it")

    async def records(self) -> AsyncIterator[Record]:
        async for offset in self._offsets:
            self._backlog.seek(offset)
            for record in pickle.load(self._backlog):
                yield record

    def finish(self) -> None:
        """As `RecordStream.finish`: a single picture is still read, and anything longer ends."""
        self._finishing = self._is_long
        if self._finishing and self._running:
            actor, ticket = self._running
            actor.finish.remote(ticket)

    def close(self) -> None:
        for resource in (self._added, self._offsets, self._backlog):
            resource.close()

    async def _attempt(self, actor: Any) -> bool:
        """False if the worker was lost."""
        ticket = next(_tickets)
        try:
            await self._read(actor, ticket)
        except RayTaskError as error:
            if isinstance(error.cause, DeviceLostError):
                return False
            if isinstance(error.cause, SetupError):
                raise error.cause from None
            self._fail(f"{type(error.cause).__name__}: {error.cause}")  # such as a full disk
        except RayError:
            return False
        except InputError as error:
            self._fail(str(error), error.code)
        finally:
            self._running = None
            actor.drop.remote(ticket)
        return True

    async def _read(self, actor: Any, ticket: int) -> None:
        left = ",".join(str(index + 1) for index in self._pages if index >= self._next_page)
        if (self._next_page and not left) or self._finishing:
            return
        shared = await actor.sees.remote(self._file)
        self._losses += 1  # until it gets further; a worker that was dead already does not count
        if self._file and not shared:
            await _send(self._file.path, actor, ticket)
        pages = left if self._next_page else None
        await actor.start.remote(ticket, self._source, self._preset, pages, self.resume)
        self._running = actor, ticket
        if self._finishing:
            self.finish()
        while not self._took(await actor.step.remote(ticket)):
            pass

    def _took(self, step: Step) -> bool:
        """True after the last."""
        self._keep(step.records)
        self._losses, self.stray = 0, step.stray
        match step.records[-1:]:
            case [Checkpoint() as checkpoint]:
                self.resume = checkpoint
            case [Frame(time=None, index=index)]:
                self._next_page = index + 1
        return step.last

    def _fail(self, message: str, code: str = "failed") -> None:
        self._keep([Error(self.origin.name, code, message)])

    def _keep(self, records: list[Record]) -> None:
        offset = self._backlog.seek(0, 2)
        pickle.dump(records, self._backlog)
        self._added.send_nowait(offset)


async def _send(path: Path, actor: Any, ticket: int) -> None:
    for offset in itertools.count(0, CHUNK_BYTES):
        if not (chunk := await anyio.to_thread.run_sync(_chunk_of, path, offset)):
            return
        await actor.receive.remote(ticket, chunk)


def _chunk_of(path: Path, offset: int) -> bytes:
    with as_input_error(), path.open("rb") as file:
        file.seek(offset)
        return file.read(CHUNK_BYTES)
