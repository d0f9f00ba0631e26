"""Decoding ahead, in bursts: runs of frames that each end in a probe."""

import math
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import NamedTuple

from anyio.streams.memory import MemoryObjectSendStream

from streamocr.pipeline.engine.threads import Threads
from streamocr.pipeline.sources.frames import TimedFrame
from streamocr.pipeline.video.edges import EdgeMeter, Evidence, Grid
from streamocr.stages.errors import InputError, as_input_error
from streamocr.stages.ocr.geometry import Rect

# Anything shown for 0.3 s is on screen at two probes in a row.
PROBE_INTERVAL = 0.15
LONGEST_BURST = 20  # frames
TICK = 1e-4  # timestamps are rounded


class Burst(NamedTuple):
    shots: list[TimedFrame]
    evidence: Evidence
    held: bool
    """The probe alone is shown for as long as two would span."""
    samples: range
    """The numbers of the `frame` records whose times fall on the probe."""


def bursts(shots: Generator[TimedFrame], frame_rate: float | None) -> Generator[Burst]:
    meter = None
    with as_input_error(), closing(shots):
        for run in _runs(shots, frame_rate):
            probe = run[-1]
            held = probe.until - probe.time > PROBE_INTERVAL and not probe.stands_in
            first, meter = meter is None, meter or EdgeMeter(Grid(Rect.of(probe.luma)))
            evidence = meter.measure(probe.luma, held or first)  # the first frame is swept anyway
            yield Burst(run, evidence, held, _samples(probe, frame_rate))


async def decode_ahead(
    pending: Generator[Burst], sender: MemoryObjectSendStream[Burst | InputError]
) -> None:
    """Sends each burst, and last of all any damage."""
    async with Threads(1, "decode") as thread, thread.iterate(pending) as decoded:
        with sender:
            try:
                async for burst in decoded:
                    await sender.send(burst)
            except InputError as error:
                await sender.send(error)


def _runs(shots: Iterator[TimedFrame], frame_rate: float | None) -> Iterator[list[TimedFrame]]:
    run: list[TimedFrame] = []
    probed, damage = -math.inf, None
    try:
        for shot in shots:
            run.append(shot)
            overdue = shot.until - probed > PROBE_INTERVAL or len(run) == LONGEST_BURST
            if overdue or _samples(shot, frame_rate):
                yield run
                run, probed = [], shot.time
    except InputError as error:
        damage = error
    if run:
        yield run
    if damage:
        raise damage


def _samples(shot: TimedFrame, rate: float | None) -> range:
    if not rate:
        return range(0)
    return range(math.ceil((shot.time - TICK) * rate), math.ceil((shot.until - TICK) * rate))
