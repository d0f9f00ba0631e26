"""Loading at a usual size and at ten times that: processor time and peak memory, without OCR."""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
import psutil
from PIL import Image

from harness import report
from streamocr.pipeline.sources import video
from streamocr.pipeline.sources.inputs import single
from streamocr.pipeline.sources.media import Pages, survey
from streamocr.pipeline.sources.pdf import document  # noqa: F401  # so that its import is not timed


def scan(width: int, height: int) -> Image.Image:
    grain = np.random.default_rng(0).integers(0, 256, (height // 8, width // 8), np.uint8)
    return Image.fromarray(grain).resize((width, height), Image.Resampling.NEAREST)


def photo(path: Path, megapixels: int) -> None:
    scan(4000, 250 * megapixels).convert("RGB").save(path)


def book(path: Path, pages: int) -> None:
    sides = [scan(424, 592), scan(424, 592).rotate(180)]
    rest = (sides[number % 2] for number in range(1, pages))
    options = {"compression": "tiff_lzw", "dpi": (200, 200), "method": 0, "minimize_size": False}
    sides[0].save(path, save_all=True, append_images=list(rest), **options)


def clip(path: Path, seconds: int) -> None:
    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg4", 25, width=640, height=360)
        frame = av.VideoFrame.from_image(scan(640, 360)).reformat(format="yuv420p")
        for frame.pts in range(25 * seconds):
            container.mux(stream.encode(frame))


def cost(path: Path) -> tuple[float, float]:
    """Seconds and megabytes, in a process that has done nothing else."""
    began, before = time.process_time(), psutil.Process().memory_info().rss
    contents = survey(source := single(path))
    if contents.kind == "video":
        for _ in video.VideoFile(source).frames():
            pass
    else:
        with closing(Pages(source, contents)) as pages:
            for index in range(contents.pages):
                pages.load(index)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return time.process_time() - began, max(peak - before, 0) / 1e6


CASES = [
    ("jpg", photo, 12, "megapixels"),
    ("png", photo, 12, "megapixels"),
    ("pdf", book, 200, "pages"),
    ("tiff", book, 200, "pages"),
    ("webp", book, 20, "frames"),
    ("mp4", clip, 30, "seconds"),
]


def main(scratch: Path) -> bool:
    growth = []
    print("| input | seconds | MB | ten times: seconds | MB |")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        for suffix, make, size, unit in CASES:
            path, costs = scratch / f"input.{suffix}", []
            for times in (1, 10):
                fresh.submit(make, path, size * times).result()
                costs.append(fresh.submit(cost, path).result())
            figures = " | ".join(f"{seconds:.2f} | {memory:.0f}" for seconds, memory in costs)
            print(f"| {suffix}, {size} {unit} | {figures} |", flush=True)
            growth.append(costs[1][0] / costs[0][0])
    return report("most growth in time", max(growth), at_most=15)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        sys.exit(not main(Path(folder)))
