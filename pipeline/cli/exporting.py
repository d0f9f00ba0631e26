"""`streamocr export`: a store's records to the outputs."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from sqlite3 import Connection

from streamocr.pipeline.cli.display import complain, show_log
from streamocr.pipeline.sinks.checks import check_outputs, check_suffixes
from streamocr.pipeline.sinks.formats import PDF, format_of
from streamocr.pipeline.sinks.guard import OutputGuard
from streamocr.pipeline.sinks.naming import is_pattern
from streamocr.pipeline.sinks.outputs import Destinations, Outputs, Sources
from streamocr.pipeline.sources.inputs import Source
from streamocr.pipeline.store import DATABASE, jobs, records
from streamocr.pipeline.store.database import StoreError, reading
from streamocr.pipeline.store.jobs import Job
from streamocr.pipeline.store.originals import is_video, original_of, upload_path


def export_jobs(
    store: Path, paths: Sequence[Path], overwrite: bool, source: str | None, id: str | None
) -> bool:
    """False if a source had to be left out."""
    show_log()
    check_suffixes(paths)
    file = store / DATABASE if store.is_dir() else store
    OutputGuard(paths, None).check_named([str(file)])
    check_outputs([path for path in paths if not is_pattern(path)], overwrite)
    with reading(store) as db:
        chosen = _Chosen(db, source, id, file.parent, paths)
        if (source or id) and not any(chosen.jobs()):
            raise StoreError(f"{store} holds no such {'job' if id else 'source'}")
        destinations = Destinations(paths, chosen.surveyed, "pass --source or --job")
        if overwrite:
            originals = (str(job.spec.path) for job in jobs.each(db) if job.spec.path)
            OutputGuard(destinations.paths, None).check_named(chain([str(file)], originals))
        destinations.make_folders()
        check_outputs(destinations.paths, overwrite)
        with closing(Outputs(destinations, overwrite=overwrite, updates=False)) as outputs:
            if not paths:
                outputs.add_standard_output()
            _write(db, chosen, outputs)
    return not outputs.left_out


def _write(db: Connection, chosen: Iterable[tuple[Job, Source]], outputs: Outputs) -> None:
    for job, source in chosen:
        for record in records.of_job(db, job.number):
            outputs.write(source, record)
        if job.active and job.spec.kind != "camera":
            complain(f"{job.source}: not yet read to its end")
    outputs.complete()


class _Chosen:
    """The jobs, each with its source. They are held only if each gets files of its own."""

    def __init__(
        self, db: Connection, source: str | None, id: str | None, data: Path, paths: Sequence[Path]
    ) -> None:
        self._db, self._source, self._id, self._data = db, source, id, data
        self._needs_originals = PDF in map(format_of, paths)
        self._held = list(self._found()) if any(map(is_pattern, paths)) else None

    def __iter__(self) -> Iterator[tuple[Job, Source]]:
        return self._found() if self._held is None else iter(self._held)

    def jobs(self) -> Iterator[Job]:
        return (job for job in jobs.each(self._db, self._source) if self._id in (None, job.id))

    def surveyed(self) -> Sources:
        return ((source, is_video(self._db, job)) for job, source in self)

    def _found(self) -> Iterator[tuple[Job, Source]]:
        for job in self.jobs():
            if self._needs_originals and not is_video(self._db, job):
                yield job, original_of(job, upload_path(self._data, job.id))
            else:
                yield job, Source(job.source, b"")
