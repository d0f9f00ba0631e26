"""Word F1 and whole-process time on labelled images, beside a tuned RapidOCR."""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import COMMAND, arguments, report, score, timed


def main(scratch: Path) -> bool:
    given = arguments(__doc__)
    labels = given.data / "truth.jsonl"
    images = [given.data / json.loads(line)["file"] for line in labels.read_bytes().splitlines()]
    ours, theirs = scratch / "streamocr.jsonl", scratch / "rapidocr.jsonl"
    timed(COMMAND, "prepare")
    seconds = {
        ours: timed(COMMAND, "run", *images, "-o", ours),
        theirs: timed(sys.executable, Path(__file__).with_name("peer.py"), theirs, *images),
    }
    f1 = {result: score(given.scorer, "stills", labels, result)["f1"] for result in seconds}
    for result in seconds:
        print(f"{result.stem}: {len(images) / seconds[result]:.2f} images/s, word F1 {f1[result]}")
    print(f"speed against the peer: {seconds[theirs] / seconds[ours]:.2f}x")
    return report("word F1", f1[ours], at_least=0.885)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        sys.exit(not main(Path(folder)))
