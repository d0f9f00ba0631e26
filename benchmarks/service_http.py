"""Images a second over HTTP beside the Python API, and the answers that 64 clients get."""

import argparse
import asyncio
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import uvloop

from harness import report
from service_harness import SAMPLES, serving
from streamocr.pipeline.cli.options import pipeline_for

CALLERS = 8
CLIENTS = 64


async def through_python(images: list[bytes]) -> float:
    async def caller(shared) -> None:
        for image in shared:
            await ocr.read(image)

    async with pipeline_for(None, None) as ocr:
        for _ in ("warm-up", "timed"):
            began, shared = time.perf_counter(), iter(images)
            await asyncio.gather(*(caller(shared) for _ in range(CALLERS)))
        return len(images) / (time.perf_counter() - began)


def through_http(service, images: list[bytes]) -> float:
    with ThreadPoolExecutor(CALLERS) as pool:
        for _ in ("warm-up", "timed"):
            began = time.perf_counter()
            for answer in pool.map(lambda image: service.send_file("/v1/ocr", image), images):
                answer.raise_for_status()
        return len(images) / (time.perf_counter() - began)


def crowd(service, images: list[bytes]) -> Counter:
    """Each client reads an image, runs a job, searches and fetches records."""
    receipt = (SAMPLES / "receipt.png").read_bytes()

    def client(number: int) -> list[int]:
        job = service.send_file("/v1/jobs", receipt)
        answers = [job, service.send_file("/v1/ocr", images[number % len(images)])]
        paths = "/v1/search?q=total", f"{job.headers['Location']}/records", "/v1/jobs", "/metrics"
        return [answer.status_code for answer in (*answers, *map(service.get, paths))]

    with ThreadPoolExecutor(CLIENTS) as pool:
        return Counter(status for each in pool.map(client, range(CLIENTS)) for status in each)


def main(data: Path) -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="a folder of .png and .jpg files")
    parser.add_argument("--most", type=int, help="use only so many of them")
    given = parser.parse_args()
    paths = [path for path in sorted(given.images.iterdir()) if path.suffix in (".png", ".jpg")]
    images = [path.read_bytes() for path in paths[: given.most]]
    direct = uvloop.run(through_python(images))
    with serving(data) as service:
        served = through_http(service, images)
        statuses = crowd(service, images)
    print(f"Python: {direct:.2f} images/s. HTTP: {served:.2f} images/s")
    print(f"{CLIENTS} clients: {dict(statuses)}")
    faults = sum(count for status, count in statuses.items() if status >= 500)
    return report("HTTP / Python", served / direct, at_least=0.9) & report("5xx", faults, at_most=0)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        sys.exit(not main(Path(scratch)))
