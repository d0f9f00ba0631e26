"""A cluster that stands in for a `Pipeline`: each file is read by as many workers as it takes."""

import logging
import pickle
from collections.abc import AsyncGenerator, Generator, Sequence
from contextlib import AsyncExitStack, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any, Self

import anyio
import ray
from ray.exceptions import RayError, RayTaskError

from streamocr.pipeline.cluster.pool import Pool, Resources
from streamocr.pipeline.cluster.transfer import Fingerprint, WorkerSetup
from streamocr.pipeline.config.settings import Settings
from streamocr.pipeline.engine.concurrency import Emit, in_own_task
from streamocr.pipeline.engine.stats import Stats
from streamocr.pipeline.engine.threads import Threads
from streamocr.pipeline.read.stream import Admitted, Part
from streamocr.pipeline.records import Error, Record
from streamocr.pipeline.sources.faults import as_fault
from streamocr.stages.errors import DeviceLostError, InputError, SetupError, as_input_error

MOST_LOSSES = 3  # of workers in a row, with no progress; the file is then taken to be the cause
CHUNK_BYTES = 8 * 2**20
BYTES_IN_MEMORY = 256 * 2**10

log = logging.getLogger("streamocr")


class Cluster:
    """Needs a connection to Ray. Without `workers`, it starts as many as there is room for."""

    def __init__(self, settings: Settings, workers: int | None = None) -> None:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        each = Resources.of(settings, nodes)
        size = workers or each.room_in(nodes)
        if not size:
            raise SetupError(
                f"no node of the cluster has {each} for a worker; "
                "if it scales itself, say how many to wait for with --ray-workers"
            )
        log.info("starting %d worker%s with %s each", size, "s" * (size > 1), each)
        setup = WorkerSetup.of(settings, device=each.device, threads=each.cpus)
        self.settings, self.reader, self._pool = settings, self, Pool(each, setup, size)
        self._lifetime = AsyncExitStack()

    async def __aenter__(self) -> Self:
        await self._lifetime.enter_async_context(in_own_task(self._pool.running()))
        self.threads = await self._lifetime.enter_async_context(Threads(8, "driver"))
        self.in_flight = 4 * self._pool.capacity  # the others go on while one file is slow
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._lifetime.aclose()

    def stats(self) -> Stats:
        """Those of one worker."""
        workers = self._pool.workers
        return ray.get(workers[0].actor.stats.remote()) if workers else Stats("no worker", {})

    async def parts(self, admitted: Admitted) -> AsyncGenerator[Part]:
        contents = admitted.contents  # a file that cannot be read is never sent
        is_long = (
            contents.kind == "video" or len(contents.chosen(admitted.source.options.pages)) > 1
        )
        yield _RemoteFile(self._pool, self.threads, admitted, is_long).read


class _RemoteFile:
    def __init__(self, pool: Pool, threads: Threads, admitted: Admitted, is_long: bool) -> None:
        self._pool, self._threads, self._is_long = pool, threads, is_long
        self._source, self._cursor, self._stop = admitted.source, admitted.cursor, admitted.stop
        self._losses = 0

    async def read(self, emit: Emit[Record]) -> None:
        """Its records wait on disk for their turn, so a long video holds up no other worker."""
        sender, offsets = anyio.create_memory_object_stream[int](float("inf"))

        async def keep(records: Sequence[Record]) -> None:
            sender.send_nowait(backlog.seek(0, 2))
            pickle.dump(records, backlog)

        async def forward() -> None:
            async for offset in offsets:
                backlog.seek(offset)
                for record in pickle.load(backlog):
                    await emit(record)

        with offsets, SpooledTemporaryFile(BYTES_IN_MEMORY) as backlog:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(forward)
                with sender:
                    try:
                        await self._read_anywhere(keep)
                    except InputError as error:
                        await keep([Error(self._source.name, error.code, str(error))])

    async def _read_anywhere(self, keep: Emit[Sequence[Record]]) -> None:
        alone = self._is_long
        while self._losses < MOST_LOSSES:
            async with self._pool.borrow(alone=alone) as worker:
                try:
                    return await self._read_on(worker.actor, keep)
                except RayTaskError as error:
                    if isinstance(cause := error.cause, SetupError):
                        raise cause from None
                    if not isinstance(cause, DeviceLostError):  # such as a full disk
                        raise as_fault(cause, self._source.name) from None
                except RayError:
                    pass
                worker.lost.set()
            alone = True  # so that a file that kills workers harms no other
        raise InputError(f"{MOST_LOSSES} workers in a row were lost while reading it", "failed")

    async def _read_on(self, actor: Any, keep: Emit[Sequence[Record]]) -> None:
        if self._is_long and self._stop.requested:
            return
        source, chunks = self._source, []
        if isinstance(path := source.content, Path):
            with as_input_error():
                file = await self._threads.run(Fingerprint.of, path)
            source = replace(source, content=file.path, may_be_stray=False)
            if not await actor.sees.remote(file):
                async with self._threads.iterate(_stored_chunks(path)) as stored:
                    chunks = [chunk async for chunk in stored]
        self._losses += 1  # until it gets further; a worker that was dead already does not count
        reading = actor.read.remote(source, chunks, self._cursor, self._is_long)
        try:
            with self._stop.calling(actor.finish.remote) if self._is_long else nullcontext():
                async for reference in reading:
                    records, cursor = await reference
                    await keep(records)
                    if not cursor:
                        return
                    self._cursor, self._losses = cursor, 0
        except anyio.get_cancelled_exc_class():
            ray.cancel(reading)
            raise


def _stored_chunks(path: Path) -> Generator[Any]:
    with as_input_error(), path.open("rb") as file:
        yield from map(ray.put, iter(partial(file.read, CHUNK_BYTES), b""))
