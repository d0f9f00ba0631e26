"""The time of a search over HTTP, in a store of a million made-up spans."""

import argparse
import itertools
import random
import statistics
import string
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import report
from service_harness import serving
from streamocr import Span
from streamocr.pipeline.store import DATABASE, jobs
from streamocr.pipeline.store.database import writing

BOX = ((100, 400), (700, 400), (700, 440), (100, 440))
FIRST = "The first: zeppelin 龘靐齉"
PER_JOB = 1000


def texts(chance: random.Random, words: list[str], characters: list[str]) -> Iterator[str]:
    """Latin cues, Chinese cues and clocks in turn. Words follow Zipf's law."""
    zipf = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    yield FIRST
    for second in itertools.count(1_800_000_000):
        yield " ".join(chance.choices(words, cum_weights=zipf, k=chance.randint(3, 9)))
        some = zipf[: len(characters)]
        yield "".join(chance.choices(characters, cum_weights=some, k=chance.randint(6, 18)))
        yield time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(second))


def fill(path: Path, count: int, lines: Iterator[str]) -> None:
    with writing(path) as db:
        for number in range(count // PER_JOB):
            name = f"film{number}.mp4"
            some = enumerate(itertools.islice(lines, PER_JOB))
            spans = [Span(name, n, n, n + 1, text, 0.99, BOX, BOX[:2]) for n, text in some]
            with db:
                job = jobs.add(db, jobs.JobSpec("upload", "uploads", {"name": name}))
                jobs.start(db, job)
                jobs.finish(db, job, jobs.Step(spans))


def main(data: Path) -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    count, chance = parser.parse_args().records, random.Random(0)
    words = ["".join(chance.choices(string.ascii_lowercase, k=3 + n % 6)) for n in range(20_000)]
    han = [chr(0x4E00 + n) for n in range(3500)]
    began = time.perf_counter()
    fill(data / DATABASE, count, texts(chance, words, han))
    size = (data / DATABASE).stat().st_size / count
    print(f"{count:,} records in {time.perf_counter() - began:.0f} s, {size:.0f} bytes each")
    queries = {
        "commonest word": words[0],
        "rare word": words[-1],
        "only in the oldest record": "zeppelin",
        "three common words": " ".join(words[1:4]),
        "one letter": "e",
        "commonest Chinese character": han[0],
        "rarest Chinese character": "靐",
        "two Chinese characters": han[0] + han[1],
        "two, only in the oldest record": "靐齉",
        "four common characters in a row": "".join(han[:4]),
        "a clock's time": "2027-01-15 08:00:07",
        "common parts that never meet": f"{words[0]} {han[0]}",
        "a third of all, and another third that never meets it": "2027-01 e",
    }
    slowest = 0.0
    with serving(data) as service:
        for name, query in queries.items():
            answers = [service.get("/v1/search", params={"q": query}) for _ in range(7)]
            median = statistics.median(1000 * each.elapsed.total_seconds() for each in answers)
            print(f"{name}: {len(answers[0].raise_for_status().json())} hits in {median:.1f} ms")
            slowest = max(slowest, median)
    return report("slowest search, ms", slowest, at_most=100)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        sys.exit(not main(Path(scratch)))
