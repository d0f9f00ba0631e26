"""Pictures with their boxes drawn on, one PNG file for each."""

import logging
import os
import re
import threading
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, PngImagePlugin

from streamocr.pipeline.records import Frame, Line, Record, Span, box_of
from streamocr.pipeline.sinks.subtitles import box_at
from streamocr.pipeline.sinks.text import clock, printable
from streamocr.pipeline.sources.inputs import Source
from streamocr.pipeline.sources.media import Pages, survey
from streamocr.stages.errors import InputError
from streamocr.stages.shapes.tensors import Array

SUFFIX = ".boxes.png"
MAKER = "streamocr overlay"  # in the metadata, to tell our files from the user's
LONGEST_STEM = 160  # bytes, which leaves room for the rest of the name
LINE_COLOUR, WORD_COLOUR = (255, 0, 80), (0, 110, 255)

log = logging.getLogger("streamocr")
# The folder may be among the inputs, and half an overlay could not be told from one of them.
_saving = threading.Lock()


def is_overlay(path: Path) -> bool:
    with _saving, suppress(Exception):
        if path.name.endswith(SUFFIX) and path.is_file():
            with Image.open(path, formats=["PNG"]) as image:
                return image.info.get("Software") == MAKER
    return False


def stem_for(name: str) -> str:
    """A source's name with its folders, as part of one file name that is safe on any system."""
    tail = re.sub(r"[^\w.-]+", "_", name).encode()[-LONGEST_STEM:].decode(errors="ignore")
    return tail.lstrip("._-") or "input"


def stems_in(folder: Path) -> set[str]:
    names = (path.name.removesuffix(SUFFIX) for path in folder.glob(f"*{SUFFIX}"))
    return {name.partition("~")[0] for name in names}


class Moment(NamedTuple):
    time: float
    lines: Sequence[Line]


def moments(spans: Sequence[Span]) -> Iterator[Moment]:
    """The fewest moments that show every span, each with all the lines on screen then."""
    waiting = deque(sorted(spans, key=lambda span: span.start))
    shown: list[Span] = []
    while waiting:
        shown.append(latest := waiting.popleft())
        end = latest.end
        while waiting and waiting[0].start < end:
            shown.append(latest := waiting.popleft())
            end = min(end, latest.end)
        time = (latest.start + end) / 2  # clear of fades at either end
        shown = [span for span in shown if span.end > time]
        yield Moment(time, [Line(s.text, s.score, box_of(box_at(s, time))) for s in shown])


class Overlay:
    """Loads each picture again, so it also serves records from a store or another machine."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._stems = Counter[str]()
        self._source: Source | None = None
        self._stem = ""
        self._pages: Pages | None = None
        self._spans: list[Span] = []
        self._frames: list[Moment] = []

    def write(self, source: Source, record: Record) -> None:
        if not isinstance(source.content, Path) or not isinstance(record, Frame | Span):
            return
        if source is not self._source:
            self.finish()
            self._begin(source)
        if isinstance(record, Span):
            self._spans.append(record)
        elif record.time is not None:
            self._frames.append(Moment(record.time, record.lines))
        else:
            self._draw_page(source, record)

    def finish(self) -> None:
        """Draws the latest video, which waits until all its spans are known."""
        wanted = self._frames or list(moments(self._spans))
        self._spans, self._frames = [], []
        self.close()
        if self._source and wanted:
            self._draw_video(self._source, deque(wanted))

    def close(self) -> None:
        if self._pages:
            self._pages.close()
            self._pages = None

    def _begin(self, source: Source) -> None:
        stem = stem_for(source.name)
        self._stems[stem.casefold()] += 1
        namesakes = self._stems[stem.casefold()]
        self._source, self._stem = source, f"{stem}~{namesakes}" if namesakes > 1 else stem

    def _draw_page(self, source: Source, frame: Frame) -> None:
        with _excused(source):
            self._pages = self._pages or Pages(source, survey(source))
            picture = self._pages.load(frame.index)
            page = f"~page{frame.index + 1:04}" if frame.index else ""
            self._save(source, page, _drawn(picture, frame.lines))

    def _draw_video(self, source: Source, wanted: deque[Moment]) -> None:
        from streamocr.pipeline.sources.video import VideoFile  # slow to import

        with _excused(source), closing(VideoFile(source, wanted[0].time).frames()) as frames:
            for frame in frames:
                while wanted and wanted[0].time < frame.until:
                    time, lines = wanted.popleft()
                    when = f"~{clock(time).replace(':', '-')}"
                    self._save(source, when, _drawn(frame.rgb(), lines))
                if not wanted:
                    break

    def _save(self, source: Source, part: str, picture: Array) -> None:
        """Replaces only an earlier overlay, and never writes through a link."""
        path = self._folder / f"{self._stem}{part}{SUFFIX}"
        while os.path.lexists(path) and not is_overlay(path):
            path = path.with_name(f"{path.name.removesuffix(SUFFIX)}~{SUFFIX}")
        notes = PngImagePlugin.PngInfo()
        notes.add_text("Software", MAKER)
        notes.add_text("Title", printable(source.name))
        with _saving:
            path.unlink(missing_ok=True)
            with path.open("xb") as file:
                Image.fromarray(picture).save(file, "PNG", pnginfo=notes, compress_level=1)


@contextmanager
def _excused(source: Source) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        log.warning("%s: no overlay: %s", source.name, error)


def _drawn(picture: Array, lines: Sequence[Line]) -> Array:
    canvas = picture.copy()
    thickness = max(min(picture.shape[:2]) // 600, 1)
    for line in lines:
        words = [np.array(word.box, np.int32) for word in line.words or ()]
        cv2.polylines(canvas, words, True, WORD_COLOUR, thickness)
        cv2.polylines(canvas, [np.array(line.box, np.int32)], True, LINE_COLOUR, 2 * thickness)
    return canvas
