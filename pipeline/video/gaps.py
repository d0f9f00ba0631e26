"""The stretches of a connection that were not seen, or not searched in full."""

import math
from collections.abc import Iterator

from streamocr.pipeline.sources.network.remote import Missed

# Seconds. Stretches that are closer are one gap, and a longer one is given in pieces.
CLOSE, LONGEST = 1.0, 10.0


class GapBook:
    def __init__(self) -> None:
        self._growing: Missed | None = None
        self._end = -math.inf

    def add(self, missed: Missed) -> Iterator[Missed]:
        """Gives the gap that it concludes, if any. No two overlap."""
        start, last = max(missed.start, self._end), self._growing
        if start >= missed.end:
            return
        self._end = missed.end
        if last and last.reason == missed.reason and start - last.end <= CLOSE:
            self._growing = last._replace(end=missed.end)
        else:
            yield from self.due(math.inf)
            self._growing = missed._replace(start=start)

    def due(self, now: float) -> Iterator[Missed]:
        if (last := self._growing) and (now - last.end > CLOSE or now - last.start > LONGEST):
            self._growing = None
            yield last
