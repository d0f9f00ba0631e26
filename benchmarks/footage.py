"""Accuracy on real videos, and the time and memory that one process takes for all of them."""

import json
import resource
import sys
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

from harness import COMMAND, parser_for, report, score, timed

SECONDS = 20  # of each video, which is what its reference covers


def measured(command: Path, videos: dict[Path, Path], scorer: Path) -> tuple[float, list[dict]]:
    """The seconds that the command takes, and the scores against each reference."""
    timed(command, "prepare")
    with TemporaryDirectory() as scratch:
        result, own = Path(scratch, "all.jsonl"), Path(scratch, "one.jsonl")
        seconds = timed(command, "run", *videos.values(), "--end", SECONDS, "-o", result)
        lines, rows = result.read_text("utf-8").splitlines(keepends=True), []
        for reference, video in videos.items():
            own.write_text("".join(it for it in lines if json.loads(it)["source"] == str(video)))
            rows.append(score(scorer, "footage", reference, own))
    return seconds, rows


def main() -> bool:
    parser = parser_for(__doc__)
    parser.add_argument("--baseline", type=Path, help="another release's streamocr command")
    given = parser.parse_args()
    references = sorted(given.data.glob("*.json"))
    videos = {it: next(given.data.parent.glob(f"*/{it.stem}.mp4")) for it in references}
    seconds, rows = measured(COMMAND, videos, given.scorer)
    gigabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    print("| video | f1 | covered | true | doubled |")
    for it, row in zip(references, rows, strict=True):
        print(f"| {it.stem} | {row['f1']} | {row['covered']} | {row['true']} | {row['doubled']} |")
    print(f"{seconds:.1f} s in one process, with at most {gigabytes:.2f} GB")
    results = [
        report("mean f1", mean(row["f1"] for row in rows), at_least=0.93),
        report("lowest f1", min(row["f1"] for row in rows), at_least=0.7),
        report("mean doubled", mean(row["doubled"] for row in rows), at_most=0.03),
    ]
    if given.baseline:
        before, rows = measured(given.baseline, videos, given.scorer)
        print(f"baseline: {before:.1f} s, mean f1 {mean(row['f1'] for row in rows):.3f}")
        results.append(report("time over the baseline's", seconds / before, at_most=1.2))
    return all(results)


if __name__ == "__main__":
    sys.exit(not main())
