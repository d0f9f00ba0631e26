"""Whether a device reads what the CPU reads in 32-bit floats."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from time import perf_counter

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from streamocr import Error, Frame, Pipeline, SetupError, Span

LEAST_AGREEMENT = 0.97  # other gears and 16-bit floats change a doubtful word now and then
PAGE_SIZES = ((480, 120), (640, 480), (900, 280), (800, 1100), (1280, 720), (2400, 2000))
WORDS = "the harbour ferry leaves at 07:45 from Pier 12 and costs 3.80 each way on Monday"
DIFFERENCES_SHOWN = 10


@dataclass(frozen=True)
class WordCount:
    words: Counter[str]
    seconds: float


@dataclass(frozen=True)
class Comparison:
    device: WordCount
    cpu: WordCount

    @property
    def agreement(self) -> float:
        ours, theirs = self.device.words, self.cpu.words
        return (ours & theirs).total() / max(ours.total(), theirs.total(), 1)

    @property
    def agrees(self) -> bool:
        return self.agreement >= LEAST_AGREEMENT

    def report(self) -> Iterator[str]:
        verdict = "passed" if self.agrees else f"FAILED, as it needs {LEAST_AGREEMENT:.0%}"
        yield f"{self.agreement:.1%} of {self.cpu.words.total()} words are the same: {verdict}"
        yield f"{self.device.seconds:.1f} s here, {self.cpu.seconds:.1f} s on the CPU"
        ours, theirs = self.device.words, self.cpu.words
        for where, only in (("here", ours - theirs), ("on the CPU", theirs - ours)):
            if only:
                yield f"only {where}: {' '.join(list(only)[:DIFFERENCES_SHOWN])}"


async def compare_with_cpu(ocr: Pipeline, inputs: Sequence[str]) -> Comparison:
    """On `inputs`, or else on pages that are drawn to reach several gears."""
    settings = ocr.settings.model_dump(exclude_unset=True) | {"device": "cpu", "precision": "fp32"}
    given: Sequence[str | Image.Image] = inputs or [*_pages()]
    device, cpu = await _read(ocr, given), await _read(Pipeline(**settings), given)
    if not (device.words or cpu.words):
        raise SetupError("these inputs hold no text to compare")
    return Comparison(device, cpu)


async def _read(ocr: Pipeline, inputs: Sequence[str | Image.Image]) -> WordCount:
    words = Counter[str]()
    async with ocr, ocr.stream(inputs) as records:
        began = perf_counter()
        async for record in records:
            if isinstance(record, Error):
                raise SetupError(f"{record.source}: {record.message}")
            if isinstance(record, Frame | Span):
                words.update(record.text.split())
        return WordCount(words, perf_counter() - began)


def _pages() -> Iterator[Image.Image]:
    chance = np.random.default_rng(0)
    for width, height in PAGE_SIZES:
        page, size = Image.new("RGB", (width, height), "white"), max(width // 45, 22)
        for top in range(20, min(height - 2 * size, 24 * size), 3 * size):
            count = chance.integers(1, width // (4 * size))
            line = " ".join(chance.choice(WORDS.split(), count))
            ImageDraw.Draw(page).text((20, top), line, "black", ImageFont.load_default(size))
        yield page
