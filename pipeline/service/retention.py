"""Removes what is old or unwanted, a little at a time, so that records keep flowing."""

import time
from contextlib import suppress
from pathlib import Path

import anyio

from streamocr.pipeline.service.cameras import Cameras
from streamocr.pipeline.service.uploads import UploadFolder
from streamocr.pipeline.store import files, jobs, records
from streamocr.pipeline.store.database import DiskError
from streamocr.pipeline.store.jobs import Job
from streamocr.pipeline.store.store import Store

HOUR, DAY = 3600, 86400


class Retention:
    def __init__(self, store: Store, uploads: UploadFolder, days: float | None) -> None:
        self._store = store
        self._uploads = uploads
        self._seconds = days and days * DAY

    async def enforce(self, cameras: Cameras) -> None:
        while True:
            with suppress(DiskError):
                if self._seconds:
                    await self._expire(time.time() - self._seconds, cameras)
                await self._forget_missing_files()
            await anyio.sleep(min(max((self._seconds or DAY) / 10, 1), HOUR))

    async def purge(self, job: Job) -> None:
        """The upload goes first, as that frees space even when the store cannot be written."""
        await self._uploads.remove(job)
        while await self._store.write(records.remove, job.number):
            pass
        await self._store.write(jobs.remove, job)

    async def _expire(self, moment: float, cameras: Cameras) -> None:
        while expired := await self._store.read(jobs.ended_before, moment, records.AT_ONCE):
            for job in expired:
                await self.purge(job)
        for job in cameras.jobs:
            while await self._store.write(records.expire, job.number, moment):
                pass

    async def _forget_missing_files(self) -> None:
        """A file is remembered for as long as its job or the file itself is there."""
        row = 0
        while some := await self._store.read(files.without_job, row, records.AT_ONCE):
            await self._store.write(files.drop, await self._store.threads.run(_missing, some))
            row = some[-1][0]


def _missing(rows: list[tuple[int, Path]]) -> list[int]:
    gone = [(row, path.parent) for row, path in rows if not files.stamp_of(path)]
    folders = {folder for _, folder in gone}
    filled = {folder for folder in folders if not files.may_be_unmounted(folder)}
    return [row for row, folder in gone if folder in filled]
