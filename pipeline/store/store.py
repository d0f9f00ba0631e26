"""The store on an event loop: one writer, a few readers, and word of each change."""

import logging
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from sqlite3 import Connection
from time import monotonic
from typing import Concatenate, ParamSpec, TypeVar

import anyio
from filelock import FileLock, Timeout

from streamocr.pipeline.engine.threads import Threads
from streamocr.pipeline.store import recovery
from streamocr.pipeline.store.crashes import CrashFile, crash_file
from streamocr.pipeline.store.database import (
    DiskError,
    StoreError,
    as_store_error,
    reading,
    writing,
)
from streamocr.stages.errors import DeviceLostError

P = ParamSpec("P")
T = TypeVar("T")
Query = Callable[Concatenate[Connection, P], T]

READERS = 3
FILE_THREADS = 32  # a network share that hangs must not use them all
RETRY_AFTER = 2.0  # seconds

log = logging.getLogger("streamocr")


class Store:
    """Runs the functions of `jobs`, `records`, `files` and `search`, which take a connection."""

    def __init__(
        self, path: Path, writer: Connection, crashes: CrashFile, *, waits_for_space: bool
    ) -> None:
        self.path, self.crashes = path, crashes
        self._changed = anyio.Event()
        self._full_until = 0.0
        self._waits_for_space = waits_for_space
        self._writer = writer
        self._readers = SimpleQueue[Connection]()
        self.threads = Threads(FILE_THREADS, "files")
        """For the work on files that goes with jobs."""
        self._write_thread = Threads(1, "store-writer")
        self._read_threads = Threads(READERS, "store-reader")

    @property
    def disk_full(self) -> bool:
        """It lapses unless changes keep failing, as nothing else may come to prove it wrong."""
        return monotonic() < self._full_until

    async def read(self, query: Query[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        def run() -> T:
            db = self._readers.get()
            try:
                with as_store_error(self.path):
                    return query(db, *args, **kwargs)
            finally:
                self._readers.put(db)

        return await self._read_threads.run(run)

    async def wait_for(self, query: Query[P, T | None], *args: P.args, **kwargs: P.kwargs) -> T:
        """Asks again after each change, until there is an answer."""
        while True:
            changed = self._changed
            if answer := await self.read(query, *args, **kwargs):
                return answer
            await changed.wait()

    async def write(self, change: Query[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """One transaction, on disk when this returns. Raises `DiskError` with nothing changed."""

        def run() -> tuple[T, bool]:
            db, before = self._writer, self._writer.total_changes
            with as_store_error(self.path), db:
                return change(db, *args, **kwargs), db.total_changes > before

        try:
            result, changed = await self._write_thread.run(run)
        except DiskError as error:
            if self._waits_for_space and not self.disk_full:
                log.error("%s. Work waits until there is space", error)
            self._full_until = monotonic() + 5 * RETRY_AFTER
            raise
        if changed:
            self._full_until = 0.0
            self._changed.set()
            self._changed = anyio.Event()
        return result

    async def write_retrying(self, change: Query[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """As `write`, but a service outwaits a full disk."""
        while True:
            try:
                return await self.write(change, *args, **kwargs)
            except DiskError:
                if not self._waits_for_space:
                    raise
            await anyio.sleep(RETRY_AFTER)

    async def requeue(self) -> None:
        """Marks an orderly stop. Without it, as on a full disk, the next start does the same."""
        with anyio.CancelScope(shield=True), suppress(DiskError):
            await self.write(recovery.requeue)


@asynccontextmanager
async def open_store(
    path: Path, *, overwrite: bool = False, waits_for_space: bool = False
) -> AsyncIterator[Store]:
    """Takes the store for this process alone, and clears up after a crash of the last one."""
    crashed = False
    async with AsyncExitStack() as stack:
        stack.enter_context(_taken(path, overwrite))
        writer = stack.enter_context(writing(path))
        crashes = stack.enter_context(crash_file(_beside(path, "crash")))
        store = Store(path, writer, crashes, waits_for_space=waits_for_space)
        for _ in range(READERS):
            store._readers.put(stack.enter_context(reading(path)))
        for threads in (store.threads, store._write_thread, store._read_threads):
            await stack.enter_async_context(threads)
        crashes.begin(await store.write(recovery.recover, crashes.last))
        try:
            yield store
        except DeviceLostError:  # never a job's fault, but those that ran now take turns
            crashed = True
            raise
        finally:
            if not crashed:
                await store.requeue()


@contextmanager
def _taken(path: Path, overwrite: bool) -> Iterator[None]:
    """The system frees the lock however the process ends, so its file may stay."""
    real = path.resolve()
    try:
        lock = FileLock(_beside(path, "lock")).acquire(blocking=False)
    except Timeout:
        raise StoreError(f"{path} is in use by another streamocr process") from None
    with lock:
        for suffix in ("-wal", "-shm", "-journal", "") if overwrite else ():
            Path(f"{real}{suffix}").unlink(missing_ok=True)
        yield


def _beside(path: Path, suffix: str) -> Path:
    real = path.resolve()
    return real.with_name(f".{real.name}.{suffix}")
