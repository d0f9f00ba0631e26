"""`streamocr run`: records to the outputs, until the inputs end or the user interrupts."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

import anyio

from pipeline import Error, Gap, Pipeline, Record, SetupError
from pipeline.cli.display import Tally, complain, console, counted, show_stats
from pipeline.cli.planning import Group, Plan, RunOptions
from pipeline.cli.process import INTERRUPTED, SOME_FAILED, importing, interrupts_held, on_interrupt
from pipeline.concurrency import gather
from pipeline.sinks.files import open_outputs
from pipeline.sinks.overlay import Overlay
from pipeline.sources.inputs import Source
from pipeline.threads import Threads

if TYPE_CHECKING:
    from pipeline.cluster.driver import Cluster

LAST_GRACE = 3.0  # seconds


class _Interrupts:
    """The first signal finishes what is in flight, and the second drops it."""

    def __init__(self) -> None:
        self.received = False
        self._finishers: list[Callable[[], None]] = []
        self._scope = anyio.CancelScope()

    @contextmanager
    def handled(self) -> Iterator[None]:
        react = partial(asyncio.get_running_loop().call_soon_threadsafe, self._on_signal)
        with on_interrupt(react), self._scope:
            yield

    @contextmanager
    def calling(self, finish: Callable[[], None]) -> Iterator[None]:
        if self.received:
            finish()
        self._finishers.append(finish)
        try:
            yield
        finally:
            self._finishers.remove(finish)

    def _on_signal(self) -> None:
        if self.received or not self._finishers:
            self._scope.cancel()
            # A write to a pipe that nobody reads never returns, and nor may a first start.
            asyncio.get_running_loop().call_later(LAST_GRACE, os._exit, INTERRUPTED)
        else:
            complain("finishing what is in flight; interrupt again to stop at once")
            for finish in self._finishers:
                finish()
        self.received = True


@contextmanager
def on_ray(address: str, workers: int | None, ocr: Pipeline, plan: Plan) -> Iterator["Cluster"]:
    if any(group.live for group in plan.groups):
        raise SetupError("--ray spreads files; read stream URLs without it")
    with ExitStack() as stack:
        with importing():  # it also takes SIGTERM back from Ray
            from pipeline.cluster.connection import LOCAL, connected

            # A cluster that is left half started leaves processes behind.
            with interrupts_held() if address == LOCAL else nullcontext():
                stack.enter_context(connected(address))
            from pipeline.cluster.driver import Cluster
        yield Cluster(ocr.settings, workers)


async def run_inputs(ocr: "Pipeline | Cluster", plan: Plan, options: RunOptions) -> int:
    """Gives the exit status."""
    return await _Run(ocr, plan, options).to_end()


class _Run:
    def __init__(self, ocr: "Pipeline | Cluster", plan: Plan, options: RunOptions) -> None:
        self._ocr, self._plan, self._options = ocr, plan, options
        self._tally = Tally()
        self._interrupts = _Interrupts()
        self._overlay = Overlay(options.overlay) if options.overlay else None
        self._skipped = 0
        self._dropped: dict[str, int] = {}

    async def to_end(self) -> int:
        with self._interrupts.handled():
            async with self._ocr:
                with self._tally.shown():
                    await self._read_all()
                if self._options.stats:
                    show_stats(self._ocr.stats())
        self._sum_up()
        failed = bool(self._tally.counts["error"])
        return INTERRUPTED if self._interrupts.received else SOME_FAILED * failed

    async def _read_all(self) -> None:
        """Files are read in order. Live sources never end, so they are read alongside."""
        plan, options = self._plan, self._options
        async with AsyncExitStack() as stack:
            open_stream: Callable[..., Any] = partial(self._ocr.stream, updates=True)
            if plan.store:
                from pipeline.store.batch import open_batch

                batch = open_batch(plan.store, self._ocr, overwrite=options.overwrite)
                open_stream = (await stack.enter_async_context(batch)).stream
            outputs = open_outputs(plan.files, overwrite=options.overwrite, updates=options.updates)
            only_stored = plan.store and not plan.files
            write = _discard if only_stored else stack.enter_context(outputs)
            if self._overlay:
                stack.callback(self._overlay.close)
            writer = await stack.enter_async_context(Threads(1, "output"))
            read = partial(self._read, open_stream, partial(writer.run, self._deliver, write))
            files = [group for group in plan.groups if not group.live]
            await gather(read, [files, *([group] for group in plan.groups if group.live)])
            if self._overlay:
                await writer.run(self._overlay.finish)

    async def _read(
        self,
        open_stream: Callable[..., Any],
        deliver: Callable[[Source, Record], Awaitable[None]],
        groups: Sequence[Group],
    ) -> None:
        for group in groups:
            async with open_stream(self._plan.sources(group), **group.options) as stream:
                with self._interrupts.calling(stream.finish):
                    async for record in stream:
                        await deliver(stream.origin, record)
                        if group.live and (progress := stream.progress.get(record.source)):
                            self._dropped[record.source] = progress.dropped
            self._skipped += stream.skipped
            if self._interrupts.received:
                break

    def _deliver(self, write: Callable[[Record], None], source: Source, record: Record) -> None:
        write(record)
        self._tally.add(record)
        if isinstance(record, Error):
            complain(f"{record.source}: {record.message}")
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
        if not counts and not self._interrupts.received:
            complain("found nothing to read")
        if outputs and console.is_terminal and counts.keys() - {"error"}:
            complain(f"wrote {self._tally} to {', '.join(map(str, outputs))}")


def _discard(record: Record) -> None:
    pass
