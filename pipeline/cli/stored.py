"""`streamocr search` and `streamocr export`, which read a store, also while it is written."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamocr.pipeline.cli.options import Outputs, Overwrite, option
from streamocr.pipeline.cli.process import SOME_FAILED, importing

if TYPE_CHECKING:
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
        from streamocr.pipeline.cli.exporting import export_jobs

    if not export_jobs(store, output or [], overwrite, source, job):
        raise typer.Exit(SOME_FAILED)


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
