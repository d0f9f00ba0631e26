"""Running the recogniser on a frame's lines, with a second try where the first is poor."""

from collections.abc import Sequence
from functools import partial
from operator import call

from streamocr.pipeline.engine.concurrency import gather
from streamocr.pipeline.read.picture import PictureReader
from streamocr.pipeline.video.columns import whole_columns
from streamocr.pipeline.video.probes import Probe, completed
from streamocr.pipeline.video.thresholds import LONG
from streamocr.stages.ocr.geometry import Quad, aspect, thickness
from streamocr.stages.ocr.orientation import ReadLine
from streamocr.stages.shapes.tensors import Array

SOFTENED_SCORES = 0.45, 0.98  # below is no text at all, and above is clean print
SOFTENED_HEIGHT = 24  # pixels


async def read_lines(
    reader: PictureReader, picture: Array, probes: Sequence[Probe], new: Sequence[Quad]
) -> list[ReadLine]:
    """One line for each probe, and then those of the new boxes."""
    reads = partial(_read_again, reader, picture, probes), partial(_read_new, reader, picture, new)
    known, others = await gather(call, reads)
    return known + others


async def _read_again(
    reader: PictureReader, picture: Array, probes: Sequence[Probe]
) -> list[ReadLine]:
    parts = await reader.read(picture, [probe.quad for probe in probes])
    found = list(map(completed, probes, parts))
    failed = [probe.whole for probe, line in zip(probes, found, strict=True) if not line]
    wholes = iter(await reader.read(picture, failed))
    lines, tracks = [line or next(wholes) for line in found], (it.host.track for it in probes)
    return await _softened(reader, picture, lines, [it.is_clean or it.is_noisy for it in tracks])


async def _read_new(reader: PictureReader, picture: Array, quads: Sequence[Quad]) -> list[ReadLine]:
    """Most short boxes that read badly are no text, so they are not tried upside down."""
    short = [quad for quad in quads if 1 < aspect(quad) < LONG]
    others = [quad for quad in quads if not 1 < aspect(quad) < LONG]
    reads = partial(reader.read, picture, short), partial(reader.recognize, picture, others)
    lines = [line for read in await gather(call, reads) for line in read]
    lines = await _softened(reader, picture, lines, [False] * len(lines))
    return await whole_columns(reader, picture, lines)


async def _softened(
    reader: PictureReader, picture: Array, lines: list[ReadLine], settled: Sequence[bool]
) -> list[ReadLine]:
    """Large text in a textured picture may read far better with the texture blurred away."""
    doubtful = [at for at, line in enumerate(lines) if not settled[at] and _is_doubtful(line)]
    again = await reader.read(picture, [lines[at].quad for at in doubtful], soft=True)
    for at, line in zip(doubtful, again, strict=True):
        lines[at] = max(lines[at], line, key=_worth)
    return lines


def _is_doubtful(line: ReadLine) -> bool:
    (least, most), reading = SOFTENED_SCORES, line.reading
    large = len(reading.scores) > 3 and thickness(line.quad) > SOFTENED_HEIGHT
    return large and least < reading.score < most


def _worth(line: ReadLine) -> float:
    return sum(score**4 - 0.5 for score in line.reading.scores)
