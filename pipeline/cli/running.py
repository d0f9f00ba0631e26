"""`streamocr run`: records to the outputs, until the inputs end or the user interrupts."""

import asyncio
import os
import shutil
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import anyio

from pipeline import Error, InputError, Pipeline, Record, RecordStream, SetupError
from pipeline.cli.display import Tally, complain, console, show_stats
from pipeline.config import for_source
from pipeline.settings import Settings
from pipeline.settings.sources import ConfiguredInput
from pipeline.sinks.files import format_of, open_outputs
from pipeline.sinks.formats import SUBTITLE_FORMATS
from pipeline.sources.inputs import expand
from pipeline.sources.media import survey
from pipeline.threads import Threads

SOME_FAILED, INTERRUPTED = 1, 130
LAST_GRACE = 3.0  # seconds


class Group(NamedTuple):
    """Neighbouring inputs with the same options, which share one stream."""

    paths: list[str]
    options: dict[str, Any]


@dataclass(frozen=True)
class RunOptions:
    overwrite: bool
    updates: bool
    stats: bool


@contextmanager
def configured_inputs(
    named: Sequence[str] | None, settings: Settings, flagged: set[str]
) -> Iterator[list[Group]]:
    """`flagged` names the settings given as flags, which win over an input's own."""
    flags = {key: getattr(settings, key) for key in flagged}
    listed = [ConfiguredInput(input=path) for path in named] if named else settings.inputs
    entries = [entry.model_copy(update=flags) for entry in listed]
    if not entries:
        raise SetupError("nothing to read: name an INPUT, or list `inputs` in the config")
    with ExitStack() as stack:
        entries = [_spooled(entry, stack) if entry.input == "-" else entry for entry in entries]
        groups = []
        for options, alike in groupby(entries, lambda entry: entry.model_dump(exclude={"input"})):
            members = list(alike)
            for_source(settings, members[0])  # a wrong preset is refused before anything is read
            groups.append(Group([entry.input for entry in members], options))
        if any(format_of(path) in SUBTITLE_FORMATS for path in settings.outputs):
            _check_one_video(entries)
        yield groups


def _spooled(entry: ConfiguredInput, stack: ExitStack) -> ConfiguredInput:
    """Most containers need seeking, so standard input goes to a file first."""
    path = Path(stack.enter_context(TemporaryDirectory(prefix="streamocr-"))) / "stdin"
    with path.open("wb") as file:
        shutil.copyfileobj(sys.stdin.buffer, file)
    return entry.model_copy(update={"input": str(path), "name": entry.name or "-"})


def _check_one_video(entries: Sequence[ConfiguredInput]) -> None:
    def kinds() -> Iterator[str]:
        for source in (source for entry in entries for source in expand(entry.input)):
            try:
                yield survey(source).kind
            except InputError:  # the run itself reports it
                continue

    if list(islice(kinds(), 2)) not in ([], ["video"]):
        raise SetupError("a subtitle file holds exactly one video; use .jsonl or .txt for these")


class _Interrupts:
    """The first signal finishes what is in flight, and the second drops it."""

    def __init__(self) -> None:
        self.received = False
        self.stream: RecordStream | None = None
        self.scope = anyio.CancelScope()

    @contextmanager
    def handled(self) -> Iterator[None]:
        loop = asyncio.get_running_loop()
        with ExitStack() as stack, self.scope:
            for number in (signal.SIGINT, signal.SIGTERM):
                previous = signal.signal(
                    number, lambda *_: loop.call_soon_threadsafe(self._on_signal)
                )
                stack.callback(signal.signal, number, previous)
            yield

    def _on_signal(self) -> None:
        if self.received or self.stream is None:
            self.scope.cancel()
            # A write to a pipe that nobody reads never returns.
            asyncio.get_running_loop().call_later(LAST_GRACE, os._exit, INTERRUPTED)
        else:
            complain("finishing what is in flight; interrupt again to stop at once")
            self.stream.finish()
        self.received = True


async def run_inputs(ocr: Pipeline, groups: Sequence[Group], options: RunOptions) -> int:
    """Gives the exit status."""
    tally, interrupts, skipped = Tally(), _Interrupts(), 0
    outputs = open_outputs(
        ocr.settings.outputs, overwrite=options.overwrite, updates=options.updates
    )
    with interrupts.handled():
        async with ocr, Threads(1, "output") as writer:
            with tally.shown(), outputs as write:
                for paths, own in groups:
                    async with ocr.stream(paths, updates=True, **own) as interrupts.stream:
                        async for record in interrupts.stream:
                            await writer.run(_deliver, record, write, tally)
                    skipped += interrupts.stream.skipped
                    if interrupts.received:
                        break
            if options.stats:
                show_stats(ocr.stats())
    if skipped:
        complain(f"skipped {skipped} hidden or stray file{'s' * (skipped != 1)}")
    if not tally.counts and not interrupts.received:
        complain("found nothing to read")
    if ocr.settings.outputs and console.is_terminal and tally.counts.keys() - {"error"}:
        complain(f"wrote {tally} to {', '.join(map(str, ocr.settings.outputs))}")
    return INTERRUPTED if interrupts.received else SOME_FAILED * bool(tally.counts["error"])


def _deliver(record: Record, write: Callable[[Record], None], tally: Tally) -> None:
    write(record)
    tally.add(record)
    if isinstance(record, Error):
        complain(f"{record.source}: {record.message}")
