"""The book of a video's appearances: when each gives its `open`, and when its `span`."""

from collections.abc import Iterable, Sequence

from streamocr.pipeline.config.sources import VideoSettings
from streamocr.pipeline.records import Checkpoint, Open, Span
from streamocr.pipeline.video import subtitles
from streamocr.pipeline.video.appearance import Appearance
from streamocr.pipeline.video.sighting import Sighting

REDISCOVERY = 0.5  # seconds that it can take to find a line that is already there


class SpanBook:
    """Holds only the appearances that are on screen, or have only just left it."""

    def __init__(
        self, source: str, settings: VideoSettings, resume: Checkpoint | None, first_id: int = 0
    ) -> None:
        self._source = source
        self._settings = settings
        self._open: list[Appearance] = []
        self.next_id = resume.next_id if resume else first_id
        if resume:
            self._open += [Appearance.restored(span, announced=True) for span in resume.spans]
            self._open += [Appearance.restored(span, announced=False) for span in resume.pending]
            self._open.sort(key=lambda appearance: appearance.id)

    def update(self, sightings: Iterable[Sighting], now: float) -> list[Open | Span]:
        """`sightings` are those that are live or have just ended."""
        known = {appearance.last.key: appearance for appearance in self._open}
        new = []
        for sighting in sightings:
            if appearance := known.get(sighting.key):
                appearance.extend(sighting)
            else:
                new.append(sighting)
        for sighting in sorted(new, key=_position):
            self._place(sighting)
        records = self._close_before(now - REDISCOVERY)
        if not self._settings.subtitles_only:  # only its end shows that a line was no watermark
            for appearance in self._open:
                records += self._announce(appearance)
        return records

    def checkpoint(self, time: float) -> list[Open | Span | Checkpoint]:
        """No later sighting may start before `time`."""
        records = self._close_before(time)
        spans, pending = (
            tuple(each.span(self._source) for each in self._open if each.announced == announced)
            for announced in (True, False)
        )
        return [*records, Checkpoint(self._source, time, spans, pending, self.next_id)]

    def close(self) -> list[Open | Span]:
        return self._close(list(self._open))

    def _place(self, sighting: Sighting) -> None:
        ended = (appearance for appearance in self._open if not appearance.last.live)
        for appearance in sorted(ended, key=lambda each: each.likeness(sighting), reverse=True):
            if appearance.take_over(sighting):
                return
        self._open.append(Appearance.of(self.next_id, sighting))
        self.next_id += 1

    def _close_before(self, time: float) -> list[Open | Span]:
        return self._close([each for each in self._open if each.is_over_by(time)])

    def _close(self, appearances: Sequence[Appearance]) -> list[Open | Span]:
        records: list[Open | Span] = []
        for appearance in sorted(
            appearances, key=lambda each: (each.last.end, *_position(each.last))
        ):
            self._open.remove(appearance)
            records += self._announce(appearance)
            if appearance.announced:
                records.append(appearance.span(self._source))
        return records

    def _announce(self, appearance: Appearance) -> list[Open]:
        shown = appearance.last.lingered - appearance.start
        if appearance.announced or shown < self._settings.min_duration - 1e-6:
            return []
        if self._settings.subtitles_only and not subtitles.behaves_like_one(
            shown, appearance.moved, appearance.last.contrast
        ):
            return []
        appearance.announced = True
        span = appearance.span(self._source)
        return [Open(span.source, span.id, span.start, span.text, span.score, span.box)]


def _position(sighting: Sighting) -> tuple[int, int]:
    return sighting.place.top, sighting.place.left
