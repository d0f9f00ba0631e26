"""SIGKILLs at random moments, over the command and the service, against an undisturbed run."""

import argparse
import json
import random
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from harness import COMMAND, report
from service_harness import free_port, serving

END = "20"  # seconds of each video
EARLY, LATE = 2.0, 12.0  # half of the kills come within the first of these seconds


class Killer:
    def __init__(self, kills: int, seed: int) -> None:
        self.left, self._chance = kills, random.Random(seed)

    def deadline(self) -> float:
        return time.monotonic() + self._chance.uniform(0, self._chance.choice((EARLY, LATE)))

    def survives(self, process: subprocess.Popen, deadline: float) -> bool:
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(deadline - time.monotonic(), 0) if self.left else None)
            return True
        process.kill()
        self.left -= 1
        return False


def through_command(files: list[Path], folder: Path, killer: Killer) -> Path:
    command = [COMMAND, "run", *(file.name for file in files), "--end", END, "-o", folder / "a.db"]
    while True:
        with subprocess.Popen(command, cwd=files[0].parent, stderr=subprocess.DEVNULL) as process:
            if killer.survives(process, killer.deadline()):
                return folder / "a.db"


def through_service(files: list[Path], folder: Path, killer: Killer) -> Path:
    """A file is sent until its job is listed, as a client that got no answer would."""

    def is_done(client: httpx.Client) -> bool:
        jobs = client.get("/v1/jobs").json()
        for file in [it for it in files if it.name not in {job["source"] for job in jobs}][:1]:
            upload = {"file": (file.name, file.read_bytes())}
            client.post("/v1/jobs", files=upload, data={"end": END})
        return len(jobs) == len(files) and all(job["ended"] for job in jobs)

    while killer.left:
        port, deadline, done = free_port(), killer.deadline(), False
        command = [COMMAND, "serve", f"--port={port}", f"--data={folder}"]
        with (
            subprocess.Popen(command, stderr=subprocess.DEVNULL) as process,
            httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client,
        ):
            while not done and (left := deadline - time.monotonic()) > 0:
                client.timeout = left
                with suppress(httpx.TransportError):
                    done = is_done(client)
                time.sleep(min(left, 0.1))
            if done:
                process.terminate()
                return folder
            killer.survives(process, deadline)
    with serving(folder) as service:
        while not is_done(service):
            time.sleep(0.2)
    return folder


def stored(store: Path) -> Counter[str]:
    return Counter(subprocess.check_output([COMMAND, "export", store], text=True).splitlines())


def main(scratch: Path) -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", type=Path, help="a folder of videos and PDFs")
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    files = sorted(given.inputs.absolute().iterdir())
    expected = stored(through_command(files, scratch, Killer(0, 0)))
    totals = Counter[str]()
    for way in (through_command, through_service):
        killer, rounds = Killer(given.kills // 2, given.seed), count(1)
        while killer.left:
            (folder := scratch / f"{way.__name__}-{next(rounds)}").mkdir()
            found = stored(way(files, folder, killer))
            extra = found - expected
            totals.update(lost=(expected - found).total(), extra=extra.total())
            totals.update(failed=sum(json.loads(line)["type"] == "error" for line in extra))
            print(f"{folder.name}: {found.total()} records, {killer.left} kills left", flush=True)
    names = {"lost": "records lost", "extra": "doubled or changed", "failed": "files failed"}
    met = [report(name, totals[key], at_most=0) for key, name in names.items()]
    return all(met)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        sys.exit(not main(Path(folder)))
