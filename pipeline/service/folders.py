"""Watched folders. A scan finds what is new; the system's notices only make it come sooner."""

import asyncio
import logging
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from time import monotonic
from typing import NamedTuple

import anyio
from watchfiles import awatch

from pipeline.service.logs import event
from pipeline.service.uploads import UPLOAD_NAME
from pipeline.settings.sources import ConfiguredInput
from pipeline.sources.inputs import Source, expand
from pipeline.store import DATABASE, files, jobs
from pipeline.store.jobs import Order
from pipeline.store.store import Store

RESCAN = 10.0  # seconds; network file systems give no notices
REST = 10  # times as long as a scan took, so that a huge folder costs a tenth of a core at most
TICK = 0.25
AT_ONCE = 1000
UNFINISHED = re.compile(r"\.(part|partial|filepart|crdownload|download|tmp|temp)$|~$", re.I)


class _Arrival(NamedTuple):
    source: Source
    stamp: str
    since: float


class WatchedFolder:
    def __init__(self, entry: ConfiguredInput, store: Store, settle: float) -> None:
        self._entry = entry
        self._root = Path(entry.input).resolve()
        self.queue = jobs.storable(f"folder {self._root}")
        self._store = store
        self._settle = settle
        self._arriving: dict[Path, _Arrival] = {}
        self._noticed = asyncio.Event()

    async def watch(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._listen)
            tasks.start_soon(self._admit_settled)
            while True:
                self._noticed.clear()
                began = monotonic()
                await self._scan()
                await anyio.sleep(min(REST * (monotonic() - began), 600))
                with anyio.move_on_after(RESCAN):
                    await self._noticed.wait()

    async def _listen(self) -> None:
        def matters(_: object, path: str) -> bool:
            return _may_be_input(Path(path))

        while True:
            try:
                async for _ in awatch(self._root, watch_filter=matters, debounce=500):
                    self._noticed.set()
            except* (OSError, RuntimeError) as errors:
                cause = str(errors.exceptions[0])
                event(
                    "folder notices failed", logging.WARNING, folder=self._entry.input, error=cause
                )
            self._noticed.set()
            await anyio.sleep(6 * RESCAN)

    async def _scan(self) -> None:
        listing = self._listing()
        while found := await anyio.to_thread.run_sync(dict, islice(listing, AT_ONCE)):
            stamps = {path: arrival.stamp for path, arrival in found.items()}
            for path in await self._store.read(files.unknown, self.queue, stamps):
                self._arriving.setdefault(path, found[path])

    def _listing(self) -> Iterator[tuple[Path, _Arrival]]:
        name = self._entry.name or str(Path(self._entry.input))
        for source in expand(self._root, name) if self._root.is_dir() else ():
            path = source.content
            if isinstance(path, Path) and _may_be_input(path) and (stamp := files.stamp_of(path)):
                yield path, _Arrival(source, stamp, monotonic())

    async def _admit_settled(self) -> None:
        while True:
            await anyio.sleep(TICK)
            for path, arrival in list(self._arriving.items()):
                if monotonic() - arrival.since >= self._settle:
                    await self._admit_if_whole(path, arrival)

    async def _admit_if_whole(self, path: Path, arrival: _Arrival) -> None:
        stamp = await anyio.to_thread.run_sync(files.stamp_of, path)
        if stamp and (
            stamp != arrival.stamp or await anyio.to_thread.run_sync(_has_a_writer, path)
        ):
            self._arriving[path] = arrival._replace(stamp=stamp, since=monotonic())
            return
        if stamp:
            options = self._entry.model_dump(mode="json", exclude={"input"}, exclude_none=True)
            options["name"] = arrival.source.name
            order = Order("file", self.queue, options, path, arrival.source.may_be_stray)
            await files.enrol(self._store, order)
        del self._arriving[path]


def _may_be_input(path: Path) -> bool:
    """The data folder may lie inside, and merely opening the database would drop its locks."""
    is_ours = path.name.startswith(DATABASE) or path.match(UPLOAD_NAME)
    return not (is_ours or UNFINISHED.search(path.name))


def _has_a_writer(path: Path) -> bool:
    """A copy may pause for any time. Linux tells the file's owner: it refuses a read lease."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError), path.open("rb") as file:
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # a broken lease's SIGIO would kill
            try:
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            except BlockingIOError:
                return True
    return False
