"""Reads a URL. A live one is connected to again and again, with a gap for each outage."""

import logging
import math
import random
from collections.abc import Iterable
from contextlib import AsyncExitStack
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import anyio

from streamocr.pipeline.records import Checkpoint, Error, Frame, Gap, Open, Record, Span
from streamocr.pipeline.sources.faults import as_fault
from streamocr.pipeline.sources.network.remote import LiveClock, Missed, RemoteVideo
from streamocr.pipeline.sources.network.urls import Url
from streamocr.pipeline.sources.progress import Progress
from streamocr.pipeline.video.context import VideoContext
from streamocr.pipeline.video.gaps import GapBook
from streamocr.pipeline.video.session import Session
from streamocr.pipeline.video.spans import SpanBook
from streamocr.pipeline.video.thresholds import LATE
from streamocr.pipeline.video.ticks import Tick
from streamocr.stages.errors import InputError

FIRST_WAIT = 0.5  # seconds before connecting again; it doubles
STEADY = 10.0  # seconds of video after which the waits start over
LASTING = ("outside", "too_large")  # faults that no later connection would mend

log = logging.getLogger("streamocr")


async def read_url(context: VideoContext) -> None:
    admitted, url = context.admitted, context.admitted.source.content
    assert isinstance(url, Url)
    async with AsyncExitStack() as turn:
        if not url.is_surely_live:
            await turn.enter_async_context(admitted.turns.downloads)
        if not admitted.stop.requested:
            await _Camera(context, url, admitted.cursor.checkpoint, turn).run()


class _Camera:
    """Gives up its `turn` among the downloads as soon as it proves to be live, or down."""

    def __init__(
        self, context: VideoContext, url: Url, resume: Checkpoint | None, turn: AsyncExitStack
    ) -> None:
        self._context, self._url, self._settings = context, url, context.reader.options
        self._resume = resume
        self._clock = LiveClock()
        self._progress = Progress(0, None, "seconds", url.may_be_live, connected=False)
        self._reached = 0.0
        """The end of the latest live frame."""
        self._outage: Gap | None = None
        self._started: dict[int, datetime] = {}
        self._next_id = 0
        self._wait = FIRST_WAIT
        self._turn = turn

    async def run(self) -> None:
        self._report()
        if self._resume and self._resume.shown_at:
            await self._take_up(self._resume, self._resume.shown_at)
        try:
            while (fault := await self._attempt()) and not self._context.admitted.stop.requested:
                await self._go_down(fault)
                if not await self._pause():
                    break
        except InputError:
            await self._end_outage(self._clock.now())
            raise
        await self._end_outage(min(self._clock.now(), self._settings.end or math.inf))

    async def _attempt(self) -> InputError | None:
        """One connection, and why it was lost. Raises what another would not mend."""
        start = self._resume.time if self._resume else self._settings.start or 0.0
        remote = RemoteVideo(self._url, self._settings, self._clock, start, self._reached)
        connection, dropped, began = remote.connection, self._progress.dropped, self._clock.now()

        gaps = GapBook()

        async def emit(record: Record) -> None:
            await self._context.emit(self._stamped(record) if connection.is_live else record)

        async def give(missed: Iterable[Missed]) -> None:
            for start, end, reason in missed:
                await self._give_gap(Gap(self._context.name, round(start, 6), end, reason), end)

        async def advancing(tick: Tick) -> None:
            assert connection.header
            start, until = tick.frames[0].time, tick.frames[-1].until
            await self._end_outage(start)
            while remote.missed and remote.missed[0].start < until:
                missed = remote.missed.popleft()
                await give(gaps.add(missed._replace(end=min(missed.end, remote.end))))
            if (tick.lag or 0) > LATE and self._context.reader.engine.reads_text:
                await give(gaps.add(Missed(start, until, "hurried")))
            await give(gaps.due(until))
            self._report(done=until, connected=True, problem=None)
            if connection.is_live:
                await self._turn.aclose()
                self._reached, lag = until, round(max(self._clock.now() - until, 0), 3)
                self._report(lag=lag, dropped=dropped + remote.dropped)
            else:
                self._report(total=connection.header.seconds, live=False)

        session = Session(replace(self._context, emit=emit), advancing, self._resume, self._next_id)
        try:
            await session.play(remote, 0)
        except Exception as failure:
            await give(gaps.due(math.inf))
            fault = as_fault(failure, self._context.name)
            if fault.code in LASTING or self._is_no_camera(remote, fault):
                raise fault from None
            self._wait = FIRST_WAIT if self._reached - began > STEADY else self._wait
            return fault
        finally:
            self._next_id = session.book.next_id
        await give(gaps.due(math.inf))
        return None

    def _is_no_camera(self, remote: RemoteVideo, fault: InputError) -> bool:
        if header := remote.connection.header:
            return header.finite
        answered = fault.code not in ("unreachable", "silent")
        unproven = not (self._reached or self._url.is_surely_live)
        return not self._url.may_be_live or (answered and unproven)

    async def _go_down(self, fault: InputError) -> None:
        await self._turn.aclose()
        name, told = self._context.name, self._progress.problem
        self._report(connected=False, problem=str(fault), lag=0.0)
        self._begin_outage(fault.code)
        begins, refused = told is None, fault.code == "unauthorized"
        if (begins and not self._reached) or (refused and told != str(fault)):
            await self._context.emit(Error(name, fault.code, f"{fault}; still trying"))
        elif begins:
            log.warning("%s: %s; connecting again", name, fault)
        if refused:  # cameras lock an account that keeps failing
            self._wait = math.inf

    async def _pause(self) -> bool:
        """Whether to try again. Cameras that failed together do not come back in step."""
        wait = min(self._wait, self._settings.video.longest_retry) * random.uniform(0.8, 1)
        left = (self._settings.end or math.inf) - self._clock.now()
        with self._context.admitted.stop.cancelling():
            await anyio.sleep(min(wait, left))
        self._wait *= 2
        return left > wait and not self._context.admitted.stop.requested

    def _begin_outage(self, reason: str) -> None:
        self._clock.running, since = True, self._reached
        gap = Gap(self._context.name, since, since, reason, started_at=self._clock.wall(since))
        self._outage = self._outage or gap

    async def _end_outage(self, end: float) -> None:
        gap, self._outage = self._outage, None
        if gap:
            await self._give_gap(gap, end)

    async def _give_gap(self, gap: Gap, end: float) -> None:
        end, wall = round(max(end, gap.start), 6), self._clock.wall
        started = gap.started_at or wall(gap.start)
        await self._context.emit(replace(gap, end=end, started_at=started, ended_at=wall(end)))

    async def _take_up(self, checkpoint: Checkpoint, shown_at: datetime) -> None:
        """What was on screen ended with the checkpoint, and the time since is a gap."""
        away = max((datetime.now(UTC) - shown_at).total_seconds(), 0)
        self._clock = LiveClock(checkpoint.time + away)
        self._resume, self._reached, self._next_id = None, checkpoint.time, checkpoint.next_id
        self._started = {span.id: span.started_at for span in checkpoint.spans if span.started_at}
        for record in SpanBook(self._context.name, self._settings, checkpoint).close():
            await self._context.emit(self._stamped(record))
        self._begin_outage("stopped")

    def _stamped(self, record: Record) -> Record:
        wall = self._clock.wall
        match record:
            case Open():
                self._started[record.id] = wall(record.start)
                return replace(record, started_at=self._started[record.id])
            case Span():
                started = self._started.pop(record.id, None) or wall(record.start)
                return replace(record, started_at=started, ended_at=max(wall(record.end), started))
            case Checkpoint():
                spans = (replace(s, started_at=self._started.get(s.id)) for s in record.spans)
                return replace(record, spans=tuple(spans), shown_at=wall(record.time))
            case Frame():
                return replace(record, shown_at=wall(record.time or 0))
        return record

    def _report(self, **changes: Any) -> None:
        self._progress = replace(self._progress, **changes)
        self._context.admitted.report(self._progress)
