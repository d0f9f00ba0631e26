"""What the benchmarks share."""

import argparse
import json
import os
import subprocess
import sys
import time
from math import inf
from pathlib import Path

COMMAND = Path(sys.executable).parent / "streamocr"

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def parser_for(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of inputs and their labels")
    parser.add_argument("scorer", type=Path, help="a script: SCORER KIND LABELS RESULT")
    return parser


def timed(*command: object) -> float:
    """Seconds for the whole process."""
    started = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def score(scorer: Path, kind: str, labels: Path, result: Path) -> dict:
    return json.loads(subprocess.check_output([sys.executable, scorer, kind, labels, result]))


def report(name: str, value: float, *, at_least: float = -inf, at_most: float = inf) -> bool:
    met = at_least <= value <= at_most
    target = f"at least {at_least}" if at_least > -inf else f"at most {at_most}"
    print(f"{name}: {value:.4g} ({target}: {'met' if met else 'MISSED'})")
    return met
