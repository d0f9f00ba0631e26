"""One video's part in a stream."""

from collections.abc import Iterator
from dataclasses import dataclass

from streamocr.pipeline.engine.concurrency import Emit
from streamocr.pipeline.read.picture import PictureReader
from streamocr.pipeline.read.stream import Admitted
from streamocr.pipeline.records import Frame, Line, Record
from streamocr.pipeline.video.ticks import Tick


@dataclass(frozen=True)
class VideoContext:
    reader: PictureReader
    admitted: Admitted
    emit: Emit[Record]

    @property
    def name(self) -> str:
        return self.admitted.source.name

    @property
    def frame_rate(self) -> float | None:
        """Of `frame` records, which are all that scopes without a recogniser give."""
        reader = self.reader
        return reader.options.video.frame_rate or (None if reader.engine.reads_text else 1.0)

    def frames(self, tick: Tick, lines: tuple[Line, ...]) -> Iterator[Frame]:
        *_, width, height = tick.frames[-1].rect
        for index in tick.samples:
            time = round(index / (self.frame_rate or 1), 6)
            yield Frame(self.name, index, time, width, height, lines)
