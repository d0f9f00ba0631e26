"""What the service's benchmarks share. They start servers and cameras as its tests do."""

import sys
import threading
import time
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

import httpx
import psutil

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from cameras import Cameras, clock_film, free_port
from serving import config_file, eventually, serving
from support import SAMPLES, encoded, page

__all__ = ["SAMPLES", "encoded", "eventually", "free_port", "page", "serving"]


@contextmanager
def with_cameras(folder: Path, count: int, *inputs: object, **settings: object):
    """Gives a service that watches `count` 720p cameras with ticking clocks, and the cameras."""
    film = folder / "clock.mp4"
    if not film.exists():
        clock_film(film, 20, (1280, 720))
    names = [f"camera{number}" for number in range(count)]
    with Cameras(folder, dict.fromkeys(names, film)) as cameras:
        listed = [{"input": cameras.url(name), "name": name} for name in names]
        config = config_file(folder, inputs=[*listed, *inputs])
        with serving(folder / f"data{count}", config, **settings) as service:
            yield service, cameras


def listen(service) -> list[tuple[dict, float]]:
    """A list that grows: each `open` record, and the seconds since its first frame."""
    heard = []

    def follow() -> None:
        with suppress(httpx.TransportError), service.events() as events:
            for _, record in events:
                if record["type"] == "open":
                    shown = datetime.fromisoformat(record["started_at"]).timestamp()
                    heard.append((record, time.time() - shown))

    threading.Thread(target=follow, daemon=True).start()
    return heard


def total(service, measure) -> float:
    """Over the service and its children, which hold the cameras' connections."""
    process, values = psutil.Process(service.process.pid), []
    for each in (process, *process.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            values.append(measure(each))
    return sum(values)
