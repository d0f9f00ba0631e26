"""Memory, threads and open files under a mixed load that goes on and on."""

import argparse
import random
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from harness import report
from service_harness import SAMPLES, encoded, eventually, listen, page, total, with_cameras

MEASURES = {
    "memory, MB": lambda process: process.memory_info().rss / 1e6,
    "threads": lambda process: process.num_threads(),
    "open files": lambda process: process.num_fds(),
}
OUTAGE_EVERY = 60  # seconds


class Load:
    """Each public method is one round of a client, and gives what came of it."""

    def __init__(self, service, inbox: Path) -> None:
        self._service, self._inbox, self._chance = service, inbox, random.Random(0)
        self._video = (SAMPLES / "train.mp4").read_bytes()

    def image(self) -> str:
        return f"image {self._service.send_file('/v1/ocr', self._picture()).status_code}"

    def job(self) -> str:
        content = self._chance.choice([self._video, self._video[:999], self._picture("PDF")])
        id = self._service.submit(content)
        if self._chance.random() < 0.2:
            self._service.delete(f"/v1/jobs/{id}")
        state = self._service.ended(id)["state"]
        self._service.get(f"/v1/jobs/{id}/records?format=srt").raise_for_status()
        return f"job {state}"

    def watched_file(self) -> str:
        (self._inbox / f"{self._chance.randrange(50)}.png").write_bytes(self._picture())
        time.sleep(2)
        return "watched file"

    def look(self) -> str:
        self._service.search(str(self._chance.randrange(100)))
        for path in ("/metrics", "/v1/jobs", "/v1/cameras", "/v1/status", "/readyz"):
            self._service.get(path).raise_for_status()
        with self._service.events(after=0) as events:
            next(events)
        return "look"

    def _picture(self, kind: str = "PNG") -> bytes:
        size = self._chance.randrange(300, 1400), self._chance.randrange(150, 1000)
        lines = (f"Order {self._chance.randrange(10 ** self._chance.randint(2, 9))}" for _ in "ab")
        return encoded(page(*lines, size=size), kind)


def soak(folder: Path, seconds: float) -> np.ndarray:
    """A row of `MEASURES` for each second."""
    inbox, over, outcomes, samples = folder / "inbox", threading.Event(), [], []
    inbox.mkdir()

    def repeat(client) -> None:
        while not over.wait(0.5):
            outcomes.append(client())

    with (
        with_cameras(folder, 2, inbox, retention_days=300 / 86400) as (service, cameras),
        ThreadPoolExecutor() as pool,
    ):
        load, heard, began = Load(service, inbox), listen(service), time.monotonic()
        eventually(lambda: heard)
        clients = [
            pool.submit(repeat, c) for c in (load.image, load.job, load.watched_file, load.look)
        ]
        try:
            while time.monotonic() < began + seconds and not any(c.done() for c in clients):
                time.sleep(1)
                samples.append([total(service, measure) for measure in MEASURES.values()])
                if len(samples) % OUTAGE_EVERY == 0:
                    cameras.kill()
                    cameras.start()
        finally:
            over.set()
        for client in clients:
            client.result()
        assert service.stop() == 0
        assert not [line for line in service.log if '"level": "error"' in line]
    print(f"{dict(sorted(Counter(outcomes).items()))}, {len(heard)} camera lines")
    assert not [each for each in outcomes if each.startswith("image") and each != "image 200"]
    return np.array(samples)


def main(folder: Path) -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    samples = soak(folder, 60 * parser.parse_args().minutes)
    quarters = np.array([np.median(part, axis=0) for part in np.array_split(samples, 4)])
    met = []
    for name, medians in zip(MEASURES, quarters.T, strict=True):
        print(f"{name}, median of each quarter: {', '.join(f'{value:.0f}' for value in medians)}")
        met.append(report("  last / second", medians[3] / medians[1], at_most=1.1))
    return all(met)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        sys.exit(not main(Path(scratch)))
