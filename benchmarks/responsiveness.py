"""Life inside a host's event loop. Usage: responsiveness.py IMAGE_FOLDER VIDEO"""

import asyncio
import sys
import time
from contextlib import asynccontextmanager
from itertools import cycle, islice
from pathlib import Path

from harness import report
from streamocr import Pipeline

BEAT = 0.001


@asynccontextmanager
async def stalls():
    """Collects how late a steady heartbeat is, in milliseconds."""
    late = []

    async def beat():
        while True:
            before = time.perf_counter()
            await asyncio.sleep(BEAT)
            late.append((time.perf_counter() - before - BEAT) * 1000)

    heart = asyncio.create_task(beat())
    yield late
    heart.cancel()


async def seconds_to_leave(inputs) -> float:
    """From `break` until the stream and the pipeline have both closed."""
    async with Pipeline() as ocr, ocr.stream(inputs) as records:
        await anext(records)
        started = time.perf_counter()
    return time.perf_counter() - started


async def main(images: list[Path], video: Path) -> bool:
    async with stalls() as opening, Pipeline():
        pass
    print(f"longest stall while first opening, ms: {max(opening):.0f}")
    async with Pipeline() as ocr:
        serial = [await ocr.read(image) for image in images]
        async with stalls() as reading:
            concurrent = await asyncio.gather(*map(ocr.read, images))
        async with stalls() as watching, ocr.stream(video) as records:
            async for _ in records:
                pass
    same = sum(one == other for one, other in zip(serial, concurrent, strict=True))
    results = [
        report("concurrent reads equal to serial ones", same, at_least=50),
        report("longest stall in 50 concurrent reads, ms", max(reading), at_most=50),
        report("longest stall in a video, ms", max(watching), at_most=50),
        report("seconds to leave a folder", await seconds_to_leave(images), at_most=2),
        report("seconds to leave a video", await seconds_to_leave(video), at_most=2),
    ]
    return all(results)


if __name__ == "__main__":
    folder, video = map(Path, sys.argv[1:])
    found = sorted(path for path in folder.iterdir() if path.suffix in (".png", ".jpg", ".tif"))
    sys.exit(not asyncio.run(main(list(islice(cycle(reversed(found)), 50)), video)))
