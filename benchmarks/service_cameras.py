"""How many 720p cameras with ticking clocks stay live, and whether four do beside a long job."""

import argparse
import re
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from harness import report
from service_harness import SAMPLES, listen, total, with_cameras

RATE = 25
SETTLING = 10  # seconds


def keeps_live(folder: Path, count: int, seconds: float, loaded: bool = False) -> bool:
    """Live: 98% of ticks read, 99% of those at a client within 2 s, 99% of frames kept."""

    def counters() -> np.ndarray:
        dropped = sum(camera["dropped"] for camera in service.get("/v1/cameras").json())
        return np.array([dropped, total(service, lambda each: sum(each.cpu_times()[:2]))])

    with with_cameras(folder, count) as (service, _):
        time.sleep(SETTLING)
        for _ in range(200 * loaded):
            service.submit((SAMPLES / "train.mp4").read_bytes())
        heard, before = listen(service), counters()
        time.sleep(seconds)
        dropped, processor = counters() - before
        delays = [delay for line, delay in heard if re.fullmatch(r"12:00:\d\d", line["text"])]
        memory = total(service, lambda each: each.memory_full_info().pss)
    read, dropped = min(len(delays) / (count * seconds), 1), dropped / (count * seconds * RATE)
    median, slowest = np.percentile(delays or [np.inf], [50, 99])
    live = read >= 0.98 and slowest <= 2 and dropped <= 0.01
    print(
        f"{count} cameras{' beside video jobs' * loaded}: {read:.1%} of ticks read, at a client in "
        f"{median:.2f} s (p99 {slowest:.2f} s), {dropped:.1%} of frames dropped, "
        f"{processor / seconds:.2f} cores, {memory / 1e6:.0f} MB: {'live' if live else 'BEHIND'}",
        flush=True,
    )
    return live


def main(folder: Path) -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30, help="for each count")
    parser.add_argument("--step", type=int, default=2)
    parser.add_argument("--most", type=int, default=64)
    given = parser.parse_args()
    most = 0
    for count in range(4, given.most + 1, given.step):
        if not keeps_live(folder, count, given.seconds):
            break
        most = count
    fair = keeps_live(folder, 4, given.seconds, loaded=True)
    return report("cameras kept live", most, at_least=12) and fair


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        sys.exit(not main(Path(scratch)))
