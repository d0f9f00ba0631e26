"""Speed, word F1, latency and memory on images: each way into streamocr, and RapidOCR, in turn."""

import json
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from PIL import Image, ImageDraw, ImageFont

from contestants import CALLERS, CONTESTANTS
from harness import COMMAND, parser_for, report, score, timed

PARTS = ("labelled", "latency", "files", "sizes")
OURS = ("cli", "read", "stream", "http")
WORDS = "the parcel left our depot on Monday and should reach you by 14:30 total 9.50 order 1961"
GIGABYTE = 1e9

chance = np.random.default_rng(0)


class Contestant:
    """A process of its own. `peak` is the most that it and its children have held together."""

    def __init__(self, name: str) -> None:
        command = [sys.executable, Path(__file__).with_name("contestants.py"), name]
        self._process = psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._ended = threading.Event()
        self.peak = 0
        threading.Thread(target=self._watch).start()

    def read(self, paths: list[Path]) -> tuple[float, list[dict]]:
        self._process.stdin.write(json.dumps(list(map(str, paths))).encode() + b"\n")
        self._process.stdin.flush()
        return json.loads(self._process.stdout.readline())

    def memory(self) -> int:
        family = [self._process, *self._process.children(recursive=True)]
        return sum(each.memory_info().rss for each in family)

    def _watch(self) -> None:
        while not self._ended.wait(0.2):
            with suppress(psutil.NoSuchProcess):
                self.peak = max(self.peak, self.memory())

    def __enter__(self) -> "Contestant":
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._process.communicate()


def drawn(path: Path, size: tuple[int, int], lines: int, letters: int, grain: float = 0) -> Path:
    """Up to so many lines of text, `letters` pixels high, spread down a picture."""
    image, font = Image.new("L", size, 235), ImageFont.load_default(letters)
    for top in range(letters // 2, size[1] - letters, max(size[1] // lines, letters * 3 // 2)):
        words = chance.choice(WORDS.split(), np.clip(size[0] // (4 * letters), 1, 3 + lines // 4))
        ImageDraw.Draw(image).text((letters, top), " ".join(words), 20, font)
    noise = chance.normal(0, grain, size[::-1]) if grain else 0
    Image.fromarray((np.array(image) + noise).clip(0, 255).astype(np.uint8)).save(path, quality=90)
    return path


class Trial:
    """The inputs of the chosen parts, and what is measured on them."""

    def __init__(self, given, scratch: Path) -> None:
        self._given, self._scratch = given, scratch
        self._small = drawn(scratch / "small.jpg", (480, 200), 3, 24)
        self._singles = {
            "small s": self._small,
            "dense s": drawn(scratch / "dense.jpg", (1700, 2200), 60, 24),
            "24 MP s": drawn(scratch / "photo.jpg", (6000, 4000), 6, 120, grain=4),
        }

    def run(self, name: str) -> dict[str, float]:
        with Contestant(name) as contestant:
            contestant.read([self._small] * CALLERS)  # the start, and a first run on every core
            # The command starts anew each time, so its start is timed and taken off.
            blank = drawn(self._scratch / "blank.jpg", (8, 8), 1, 24)
            start = min(contestant.read([blank])[0] for _ in range(3)) if name == "cli" else 0
            row = {}
            for part in self._given.parts:
                row |= dict(getattr(self, f"_{part}")(name, contestant, start))
            return row | {"peak GB": contestant.peak / GIGABYTE}

    def _labelled(self, name: str, contestant: Contestant, start: float) -> Iterator[tuple]:
        labels, result = self._given.data / "truth.jsonl", self._scratch / "result.jsonl"
        images = [
            labels.with_name(json.loads(it)["file"]) for it in labels.read_bytes().splitlines()
        ]
        seconds, frames = contestant.read(images)
        result.write_text("".join(json.dumps(frame) + "\n" for frame in frames))
        scores = score(self._given.scorer, "stills", labels, result)
        yield "images/s", len(images) / (seconds - start)
        yield "word F1", scores["f1"]
        yield from ((f"F1 {group}", f1) for group, f1 in scores["sets"].items())

    def _latency(self, name: str, contestant: Contestant, start: float) -> Iterator[tuple]:
        for title, path in self._singles.items():
            yield title, median(contestant.read([path])[0] for _ in range(3))

    def _files(self, name: str, contestant: Contestant, start: float) -> Iterator[tuple]:
        """A thousand one-line files. The peer would take many minutes, so it gets fifty."""
        names = (self._scratch / f"{n}.jpg" for n in range(1000 if name in OURS else 50))
        files = [drawn(path, (240, 120), 1, 20) for path in names]
        yield "files/s", len(files) / (contestant.read(files)[0] - start)

    def _sizes(self, name: str, contestant: Contestant, start: float) -> Iterator[tuple]:
        """Memory after each 500 of 2,000 pictures of random sizes."""
        for done in range(500, 2001, 500) if name == "stream" else ():
            sizes = np.geomspace(48, 2400, 4096).astype(int)[chance.integers(4096, size=(500, 2))]
            files = [
                drawn(self._scratch / f"{n}.jpg", (width, height), 2, chance.integers(14, 40))
                for n, (width, height) in enumerate(sizes.tolist())
            ]
            contestant.read(files)
            yield f"GB at {done}", contestant.memory() / GIGABYTE


def verdicts(name: str, ours: dict, peer: dict) -> Iterator[bool]:
    yield report(f"{name}: peak GB", ours["peak GB"], at_most=1.5)
    if "GB at 2000" in ours:
        growth = ours["GB at 2000"] / ours["GB at 1000"]
        yield report(f"{name}: memory at 2,000 against 1,000", growth, at_most=1.05)
    if name == "cli" and "small s" in ours:
        yield report("cli: seconds for one small image, with the start", ours["small s"], at_most=3)
    elif "small s" in peer:
        ratio = max(ours[key] / peer[key] for key in ours if key.endswith(" s"))
        yield report(f"{name}: worst latency against the peer's", ratio, at_most=1)
    if "images/s" in peer:
        yield report(f"{name}: times the peer", ours["images/s"] / peer["images/s"], at_least=2)
        yield report(f"{name}: F1 below the peer", peer["word F1"] - ours["word F1"], at_most=0.005)
        worst = max(peer[key] - ours[key] for key in ours if key.startswith("F1 "))
        yield report(f"{name}: worst set below the peer", worst, at_most=0.02)


def main(scratch: Path) -> bool:
    parser = parser_for(__doc__)
    parser.add_argument("--only", nargs="+", choices=CONTESTANTS, default=list(CONTESTANTS))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    given = parser.parse_args()
    timed(COMMAND, "prepare")
    trial, rows = Trial(given, scratch), {}
    for name in given.only:
        rows[name] = trial.run(name)
        figures = ", ".join(f"{key} {value:.4g}" for key, value in rows[name].items())
        print(f"{name}: {figures}", flush=True)
    peer = rows.get("peer-tuned", {})
    results = [met for name in OURS if name in rows for met in verdicts(name, rows[name], peer)]
    return all(results)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        sys.exit(not main(Path(folder)))
