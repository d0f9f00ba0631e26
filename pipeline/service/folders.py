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

from streamocr.pipeline.service.logs import event
from streamocr.pipeline.service.uploads import UPLOAD_NAME
from streamocr.pipeline.sources.inputs import Source, expand
from streamocr.pipeline.store import DATABASE, files, jobs
from streamocr.pipeline.store.store import Store
from streamocr.stages.errors import InputError

RESCAN = 10.0  # seconds; network file systems give no notices
REST = 10  # times as long as a scan took, so that a huge folder costs a tenth of a core at most
TICK = 0.25
AT_ONCE = 1000
UNFINISHED = re.compile(r"\.(part|partial|filepart|crdownload|download|tmp|temp)$|~$", re.I)


class _Candidate(NamedTuple):
    source: Source
    stamp: str
    since: float


class WatchedFolder:
    def __init__(self, folder: Source, store: Store, settle: float) -> None:
        assert isinstance(folder.content, Path)
        self._folder, self._root = folder, folder.content.resolve()
        self.queue = jobs.storable(f"folder {self._root}")
        self._store = store
        self._settle = settle
        self._arriving: dict[Path, _Candidate] = {}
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
                    "folder notices failed", logging.WARNING, folder=self._folder.name, error=cause
                )
            self._noticed.set()
            await anyio.sleep(6 * RESCAN)

    async def _scan(self) -> None:
        listing = self._listing()
        while found := await self._store.threads.run(
            dict[Path, _Candidate], islice(listing, AT_ONCE)
        ):
            stamps = {path: candidate.stamp for path, candidate in found.items()}
            for path in await self._store.read(files.unknown, self.queue, stamps):
                self._arriving.setdefault(path, found[path])

    def _listing(self) -> Iterator[tuple[Path, _Candidate]]:
        given = self._folder.options.given
        named = given.model_copy(update={"name": given.name or str(self._folder.content)})
        options = self._folder.options.model_copy(update={"given": named})
        for source in expand(self._root, options) if self._root.is_dir() else ():
            path = source.content
            if isinstance(path, Path) and _may_be_input(path) and (stamp := files.stamp_of(path)):
                yield path, _Candidate(source, stamp, monotonic())

    async def _admit_settled(self) -> None:
        while True:
            await anyio.sleep(TICK)
            for path, candidate in list(self._arriving.items()):
                if monotonic() - candidate.since >= self._settle:
                    await self._admit_if_whole(path, candidate)

    async def _admit_if_whole(self, path: Path, candidate: _Candidate) -> None:
        stamp = await self._store.threads.run(files.stamp_of, path)
        if stamp and (
            stamp != candidate.stamp or await self._store.threads.run(_has_a_writer, path)
        ):
            self._arriving[path] = candidate._replace(stamp=stamp, since=monotonic())
            return
        if stamp:
            spec = await self._store.threads.run(files.spec_of, candidate.source, self.queue)
            try:
                await files.register(self._store, spec)
            except InputError:  # the host's fault
                self._arriving[path] = candidate._replace(since=monotonic())
                return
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
