"""What goes to standard error: complaints, progress and statistics."""

import logging
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table

from streamocr import Checkpoint, Record, Stats
from streamocr.pipeline.engine.stats import ScopeStats
from streamocr.pipeline.sinks.text import clock, printable

GEARS_SHOWN = 8

console = Console(stderr=True, markup=False, emoji=False, highlight=False)


def complain(*lines: str) -> None:
    console.print("streamocr: " + "\n".join(map(printable, lines)), soft_wrap=True)


def counted(count: int, thing: str) -> str:
    return f"{count} {thing}{'s' * (count != 1)}"


class _Complaints(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        complain(record.getMessage())


def show_log() -> None:
    """First-start work reports its progress as INFO; trouble with a device or camera is WARNING."""
    log = logging.getLogger("streamocr")
    log.setLevel(logging.INFO)
    log.addHandler(_Complaints())
    log.propagate = False


class Tally:
    """Counts records, and shows the counts live on a terminal."""

    def __init__(self) -> None:
        self.counts = Counter[str]()
        columns = (
            SpinnerColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
        )
        self._progress = Progress(
            *columns,
            console=console,
            transient=True,
            disable=not console.is_terminal,
            redirect_stdout=sys.stdout.isatty(),
        )
        self._task = self._progress.add_task("starting")

    @contextmanager
    def shown(self) -> Iterator[None]:
        with self._progress:
            yield

    def add(self, record: Record) -> None:
        self.counts[record.type] += 1
        where = f" at {clock(record.time)[:8]}" if isinstance(record, Checkpoint) else ""
        if record.type in ("frame", "checkpoint"):
            self._progress.update(
                self._task, description=f"{self}: {printable(record.source)}{where}"
            )

    def __str__(self) -> str:
        counts = ((self.counts[kind], kind) for kind in ("frame", "span", "gap", "error"))
        return ", ".join(counted(n, kind) for n, kind in counts if n) or "no text"


def show_stats(stats: Stats) -> None:
    for name, scope in stats.scopes.items():
        console.print(f"\n{name}: device busy {scope.device_busy:.2f} s a lane, ", end="")
        console.print(f"padding waste {scope.padding_waste:.1%}")
        console.print(_stage_table(scope))
        if scope.gears:
            console.print(_gear_table(scope))


def _table(first: str, *numbers: str) -> Table:
    return Table(
        Column(first, min_width=14), *(Column(n, justify="right") for n in numbers), box=None
    )


def _stage_table(scope: ScopeStats) -> Table:
    table = _table("stage", "items", "busy s", "waiting for work s", "waiting to go on s")
    for name, stage in scope.stages.items():
        times = (f"{seconds:.2f}" for seconds in (stage.busy, stage.starved, stage.blocked))
        table.add_row(name, str(stage.items), *times)
    return table


def _gear_table(scope: ScopeStats) -> Table:
    table = _table("gear", "batches", "megapixels", "padding")
    busiest = sorted(scope.gears.items(), key=lambda item: -item[1].pixels)
    for name, gear in busiest[:GEARS_SHOWN]:
        share = gear.padding / gear.pixels
        table.add_row(name, str(gear.batches), f"{gear.pixels / 1e6:.2f}", f"{share:.0%}")
    if rest := [gear for _, gear in busiest[GEARS_SHOWN:]]:
        batches, pixels = sum(gear.batches for gear in rest), sum(gear.pixels for gear in rest)
        table.add_row(f"{len(rest)} more", str(batches), f"{pixels / 1e6:.2f}")
    return table
