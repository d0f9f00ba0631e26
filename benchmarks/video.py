"""Accuracy on labelled clips, and whole-process time as a ratio to decoding them."""

import sys
import time
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import av

from harness import COMMAND, parser_for, report, score, timed


def decoding_time(clip: Path) -> float:
    started = time.perf_counter()
    with av.open(clip) as container:
        container.streams.video[0].codec_context.thread_type = "AUTO"
        for _ in container.decode(video=0):
            pass
    return time.perf_counter() - started


def main(scratch: Path) -> bool:
    given = parser_for(__doc__).parse_args()
    clips = sorted(given.data.glob("*.mp4"))
    timed(COMMAND, "prepare")
    rows = []
    print("| clip | decoding s | streamocr s | ratio | span F1 | on_frame | spaced |")
    for clip in clips:
        result = scratch / f"{clip.stem}.jsonl"
        decoding, reading = decoding_time(clip), timed(COMMAND, "run", clip, "-o", result)
        row = score(given.scorer, "video", clip.with_suffix(".json"), result)
        rows.append(row | {"decoding": decoding, "reading": reading})
        times = f"{decoding:.2f} | {reading:.2f} | {reading / decoding:.1f}"
        print(f"| {clip.stem} | {times} | {row['f1']} | {row['on_frame']} | {row['spaced']} |")
    together = timed(COMMAND, "run", *clips)
    decoding, apart = (sum(row[key] for row in rows) for key in ("decoding", "reading"))
    decoding = min(decoding, sum(map(decoding_time, clips)))  # noise must not flatter the ratio
    print(f"decoding {decoding:.1f} s, one process {together:.1f} s, one each {apart:.1f} s")
    on_frame = [row["on_frame"] for row in rows if row["on_frame"] is not None]
    results = [
        report("lowest span F1", min(row["f1"] for row in rows), at_least=0.95),
        report("lowest on_frame", min(on_frame), at_least=0.9),
        report("mean on_frame", mean(on_frame), at_least=0.95),
        report("lowest spaced", min(row["spaced"] for row in rows), at_least=0.9),
        report("times decoding, one process", together / decoding, at_most=5),
        report("times decoding, a process each", apart / decoding, at_most=5),
    ]
    return all(results)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        sys.exit(not main(Path(folder)))
