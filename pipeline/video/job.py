"""One video's part in a stream."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import anyio

from pipeline.reader import Reader
from pipeline.records import Frame, Line, Record
from pipeline.runner import Emit
from pipeline.sources.progress import Progress
from pipeline.video.bursts import Burst


@dataclass(frozen=True)
class Job:
    reader: Reader
    name: str
    emit: Emit[Record]
    report: Callable[[Progress], None]
    stopping: anyio.Event
    downloads: anyio.Semaphore
    """A turn for each URL that may prove to be a file."""
    pictures: bool

    @property
    def frame_rate(self) -> float | None:
        """Of `frame` records, which are all that scopes without a recogniser give."""
        settings = self.reader.settings
        return settings.video.frame_rate or (None if settings.reads_text else 1.0)

    def frames(self, burst: Burst, lines: tuple[Line, ...]) -> Iterator[Frame]:
        height, width = burst.shots[-1].luma.shape
        for index in burst.samples:
            time = round(index / (self.frame_rate or 1), 6)
            yield Frame(self.name, index, time, width, height, lines)
