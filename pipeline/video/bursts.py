"""Decoding ahead, in bursts: runs of frames that each end in a probe."""

import math
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import NamedTuple

import anyio
from anyio.streams.memory import MemoryObjectSendStream

from pipeline.sources.shots import Shot
from pipeline.threads import Threads
from pipeline.video.edges import EdgeMeter, Evidence, Grid
from stages.errors import InputError, as_input_error
from stages.ocr.geometry import Rect

# Anything shown for 0.3 s is on screen at two probes in a row.
PROBE_INTERVAL = 0.15
LONGEST_BURST = 20  # frames
TICK = 1e-4  # timestamps are rounded


class Burst(NamedTuple):
    shots: list[Shot]
    evidence: Evidence
    held: bool
    """The probe alone is shown for as long as two would span."""
    samples: range
    """The numbers of the `frame` records whose times fall on the probe."""


def bursts(shots: Generator[Shot], frame_rate: float | None) -> Generator[Burst]:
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
    async with Threads(1, "decode") as thread:
        try:
            while burst := await thread.run(next, pending, None):
                await sender.send(burst)
        except InputError as error:
            await sender.send(error)
        finally:
            sender.close()
            with anyio.CancelScope(shield=True):
                await thread.run(pending.close)


def _runs(shots: Iterator[Shot], frame_rate: float | None) -> Iterator[list[Shot]]:
    run: list[Shot] = []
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


def _samples(shot: Shot, rate: float | None) -> range:
    if not rate:
        return range(0)
    return range(math.ceil((shot.time - TICK) * rate), math.ceil((shot.until - TICK) * rate))
