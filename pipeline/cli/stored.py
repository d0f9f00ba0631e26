"""`streamocr search` and `streamocr export`, which read a store, also while it is written."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamocr.pipeline.cli.options import Outputs, Overwrite, option
from streamocr.pipeline.cli.process import importing

if TYPE_CHECKING:
    from sqlite3 import Connection

    from streamocr.pipeline.store.jobs import Job
    from streamocr.pipeline.store.search import Hit

NOTHING_FOUND = 1

StorePath = Annotated[
    Path,
    typer.Argument(
        metavar="STORE", help="A .db file, or the service's data folder.", show_default=False
    ),
]


def search(
    store: StorePath,
    words: Annotated[
        list[str],
        typer.Argument(metavar="WORD...", help="Words or parts of words; all must occur."),
    ],
    limit: Annotated[
        int, typer.Option(min=1, max=10**9, metavar="COUNT", help="Give so many hits at most.")
    ] = 100,
) -> None:
    """Find stored text, the newest first. A terminal gets text, and a pipe gets JSON Lines."""
    with importing():
        from streamocr.pipeline.cli.display import complain
        from streamocr.pipeline.store.database import reading
        from streamocr.pipeline.store.search import find

    with reading(store) as db:
        hits = find(db, " ".join(words), limit + 1)
    for hit in hits[:limit]:
        print(_as_text(hit) if sys.stdout.isatty() else _as_json(hit))
    if len(hits) > limit:
        complain(f"these are the newest {limit}; --limit gives more")
    if not hits:
        complain("found nothing")
        raise typer.Exit(NOTHING_FOUND)


def export(
    store: StorePath,
    output: Outputs = None,
    overwrite: Overwrite = False,
    source: Annotated[
        str | None, option(metavar="NAME", help="Only the records of this source.")
    ] = None,
    job: Annotated[str | None, option(metavar="ID", help="Only the records of this job.")] = None,
) -> None:
    """Write stored records, as `run` would have."""
    with importing():
        from itertools import islice

        from streamocr.pipeline.cli.display import complain
        from streamocr.pipeline.sinks.files import check_outputs, format_of, open_outputs
        from streamocr.pipeline.sinks.formats import SUBTITLE_FORMATS
        from streamocr.pipeline.sinks.guard import OutputGuard
        from streamocr.pipeline.store import DATABASE, records
        from streamocr.pipeline.store.database import StoreError, reading

    paths = output or []
    check_outputs(paths, overwrite)
    OutputGuard(paths, None).check_named([str(store / DATABASE if store.is_dir() else store)])
    with reading(store) as db:
        found = len(list(islice(_chosen(db, source, job), 2)))
        if not found and (source or job):
            raise StoreError(f"{store} holds no such {'job' if job else 'source'}")
        if found > 1 and any(format_of(path) in SUBTITLE_FORMATS for path in paths):
            raise StoreError("a subtitle file holds exactly one video; pass --source or --job")
        with open_outputs(paths, overwrite=overwrite, updates=False) as write:
            for each in _chosen(db, source, job):
                for record in records.of_job(db, each.number):
                    write(record)
                if each.active and each.spec.kind != "camera":
                    complain(f"{each.source}: not yet read to its end")


def _chosen(db: "Connection", source: str | None, id: str | None) -> Iterator["Job"]:
    from streamocr.pipeline.store import jobs

    return (job for job in jobs.each(db, source) if id in (None, job.id))


def _as_json(hit: "Hit") -> str:
    import dataclasses
    import json
    from datetime import datetime

    return json.dumps(dataclasses.asdict(hit), default=datetime.isoformat)


def _as_text(hit: "Hit") -> str:
    from streamocr.pipeline.sinks.text import clock, printable

    if hit.shown_at:
        when = f"{hit.shown_at.astimezone():%Y-%m-%d %H:%M:%S}"
    else:
        when = f"page {hit.page}" if hit.time is None else clock(hit.time)
    return printable(f"{hit.source}  {when}  {' / '.join(hit.text.splitlines())}")
