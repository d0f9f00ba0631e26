"""`streamocr run`: records to the outputs, until the inputs end or the user interrupts."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AsyncExitStack, ExitStack, closing, contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING

import anyio

from streamocr import Error, Gap, Pipeline, Record, SetupError
from streamocr.pipeline.cli.display import Tally, complain, console, counted, show_stats
from streamocr.pipeline.cli.planning import RunOptions, RunPlan
from streamocr.pipeline.cli.process import (
    INTERRUPTED,
    SOME_FAILED,
    importing,
    interrupts_held,
    on_interrupt,
)
from streamocr.pipeline.engine.concurrency import Stop
from streamocr.pipeline.engine.threads import Threads
from streamocr.pipeline.read.stream import open_stream
from streamocr.pipeline.sinks.outputs import Outputs
from streamocr.pipeline.sinks.overlay import Overlay
from streamocr.pipeline.sources.inputs import Source
from streamocr.pipeline.sources.network.urls import may_be_live

if TYPE_CHECKING:
    from streamocr.pipeline.cluster.driver import Cluster

LAST_GRACE = 3.0  # seconds
# Gaps for these reasons may come every few seconds, so they are summed up at the end.
SHORT_OF_TIME = {"behind": "were not looked at", "hurried": "were searched only once a second"}


class _Interrupts:
    """The first signal finishes what is in flight, and the second drops it."""

    def __init__(self) -> None:
        self.stop, self.reading = Stop(), False
        self._scope = anyio.CancelScope()

    @contextmanager
    def handled(self) -> Iterator[None]:
        react = partial(asyncio.get_running_loop().call_soon_threadsafe, self._on_signal)
        with on_interrupt(react), self._scope:
            yield

    def _on_signal(self) -> None:
        if self.stop.requested or not self.reading:
            self._scope.cancel()
            # A write to a pipe that nobody reads never returns, and nor may a first start.
            asyncio.get_running_loop().call_later(LAST_GRACE, os._exit, INTERRUPTED)
        else:
            complain("finishing what is in flight; interrupt again to stop at once")
        self.stop.request()


@contextmanager
def on_ray(address: str, workers: int | None, ocr: Pipeline, plan: RunPlan) -> Iterator["Cluster"]:
    if any(may_be_live(path) for path, _ in plan.inputs):
        raise SetupError("--ray spreads files; read stream URLs without it")
    with ExitStack() as stack:
        with importing():  # it also takes SIGTERM back from Ray
            from streamocr.pipeline.cluster.connection import LOCAL, connected

            # A cluster that is left half started leaves processes behind.
            with interrupts_held() if address == LOCAL else nullcontext():
                stack.enter_context(connected(address))
            from streamocr.pipeline.cluster.driver import Cluster
        yield Cluster(ocr.settings, workers)


async def run_inputs(ocr: "Pipeline | Cluster", plan: RunPlan, options: RunOptions) -> int:
    """Gives the exit status."""
    return await _Run(ocr, plan, options).to_end()


class _Run:
    def __init__(self, ocr: "Pipeline | Cluster", plan: RunPlan, options: RunOptions) -> None:
        self._ocr, self._plan, self._options = ocr, plan, options
        self._tally = Tally()
        self._interrupts = _Interrupts()
        self._overlay = Overlay(options.overlay) if options.overlay else None
        self._outputs = Outputs(
            plan.destinations, overwrite=options.overwrite, updates=options.updates
        )
        self._skipped = 0
        self._gaps = defaultdict[tuple[str, str], float](float)
        self._dropped: dict[str, int] = {}

    async def to_end(self) -> int:
        with self._interrupts.handled():
            async with self._ocr:
                with self._tally.shown():
                    await self._read_all()
                if self._options.stats:
                    show_stats(self._ocr.stats())
        self._sum_up()
        failed = bool(self._tally.counts["error"] or self._outputs.left_out)
        return INTERRUPTED if self._interrupts.stop.requested else SOME_FAILED * failed

    async def _read_all(self) -> None:
        plan, options = self._plan, self._options
        async with AsyncExitStack() as stack:
            reader, enter = self._ocr.reader, stack.enter_async_context
            if plan.store:
                from streamocr.pipeline.store.reader import StoreReader
                from streamocr.pipeline.store.store import open_store

                store = await enter(open_store(plan.store, overwrite=options.overwrite))
                reader = StoreReader(store, reader, self._ocr.settings, retry=options.retry)
            outputs = stack.enter_context(closing(self._outputs))
            if not self._ocr.settings.outputs:
                outputs.add_standard_output()
            if self._overlay:
                stack.callback(self._overlay.close)
            writer = await enter(Threads(1, "output"))
            # A store opens a file only within its job, so that a crash is held against no other.
            stream = await enter(open_stream(reader, plan.sources(), surveys=not plan.store))
            self._interrupts.reading = True
            with self._interrupts.stop.calling(stream.finish):
                async for source, record in stream.with_sources():
                    await writer.run(self._deliver, source, record)
                    if source.live and (progress := stream.progress.get(source.name)):
                        self._dropped[source.name] = progress.dropped
            self._interrupts.reading, self._skipped = False, stream.skipped
            await writer.run(self._finish)

    def _finish(self) -> None:
        self._outputs.complete(interrupted=self._interrupts.stop.requested)
        self._outputs.close()
        if self._overlay:
            self._overlay.finish()

    def _deliver(self, source: Source, record: Record) -> None:
        self._outputs.write(source, record)
        self._tally.add(record)
        if isinstance(record, Error):
            complain(f"{record.source}: {record.message}")
        elif isinstance(record, Gap) and record.reason in SHORT_OF_TIME:
            self._gaps[record.source, record.reason] += record.end - record.start
        elif isinstance(record, Gap):
            outage = f"a gap of {record.end - record.start:.1f} s"
            complain(f"{record.source}: {outage} ({record.reason})")
        if self._overlay:
            self._overlay.write(source, record)

    def _sum_up(self) -> None:
        counts, outputs = self._tally.counts, self._ocr.settings.outputs
        if self._skipped:
            complain(f"skipped {counted(self._skipped, 'hidden or stray file')}")
        for source, dropped in self._dropped.items():
            if dropped:
                complain(f"{source}: dropped {counted(dropped, 'frame')} to keep up")
        for (source, reason), seconds in self._gaps.items():
            complain(f"{source}: {seconds:.1f} s in all {SHORT_OF_TIME[reason]}")
        if not counts and not self._interrupts.stop.requested:
            complain("found nothing to read")
        if outputs and console.is_terminal and counts.keys() - {"error"}:
            complain(f"wrote {self._tally} to {', '.join(map(str, outputs))}")
