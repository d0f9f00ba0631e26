"""Reads a stream's sources in this process."""

from collections.abc import AsyncGenerator, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import TypeAlias

from streamocr.pipeline.engine.admission import LARGE
from streamocr.pipeline.engine.concurrency import Emit
from streamocr.pipeline.engine.engine import Engine
from streamocr.pipeline.read.document import garbled_fonts, read_own_text
from streamocr.pipeline.read.picture import PictureReader
from streamocr.pipeline.read.still import read_still
from streamocr.pipeline.read.stream import Admitted, Part
from streamocr.pipeline.records import Frame, Record
from streamocr.pipeline.sources.inputs import Source
from streamocr.pipeline.sources.media import Contents, Pages
from streamocr.pipeline.sources.pdf.own_text import OwnText, Shape, Trust
from streamocr.pipeline.sources.progress import Progress
from streamocr.stages.errors import InputError
from streamocr.stages.shapes.tensors import Array

Page: TypeAlias = OwnText | Array


class LocalReader:
    def __init__(self, engine: Engine) -> None:
        self.engine, self.threads, self.in_flight = engine, engine.threads, engine.in_flight

    async def parts(self, admitted: Admitted) -> AsyncGenerator[Part]:
        source, contents = admitted.source, admitted.contents
        reader = PictureReader(self.engine, source.options)
        if contents.kind == "video":
            yield partial(_read_video, reader, admitted)
            return
        document = _Document(reader, source, contents)
        chosen = contents.chosen(source.options.pages)
        left = [index for index in chosen if index >= admitted.cursor.page]
        done = count(len(chosen) - len(left))

        def report() -> None:
            progress = Progress(next(done), len(chosen), "pages")
            admitted.report(progress if progress.done < len(chosen) else None)

        async def read(index: int, page: Page | InputError | None, emit: Emit[Record]) -> None:
            try:
                if isinstance(page, InputError):
                    raise page
                async with self.engine.admission.in_stream(contents.pixels):
                    frame = await document.read(index, page)
                    page = None  # delivery may have to wait
            finally:
                report()
            await emit(frame)

        report()
        # Lone pictures load side by side, and a large page only once it is admitted.
        if len(left) == 1 or contents.pixels > LARGE:
            for index in left:
                yield partial(read, index, None)
            return
        async with self.threads.iterate(document.loaded(left)) as pages:
            async for index, page in pages:
                yield partial(read, index, page)


async def read_page(reader: PictureReader, source: Source, contents: Contents, index: int) -> Frame:
    """One image or page, outside any stream."""
    async with reader.engine.admission.alone(contents.pixels):
        return await _Document(reader, source, contents).read(index)


@dataclass(frozen=True)
class _Document:
    reader: PictureReader
    source: Source
    contents: Contents
    _proven: set[Shape] = field(default_factory=set)

    async def read(self, index: int, page: Page | None = None) -> Frame:
        reader, run = self.reader, self.reader.engine.threads.run
        if page is None:
            page = await run(self._load_alone, index, Trust(self._proven))
        if isinstance(page, OwnText) and (garbled := await self._garbled(page)):
            page = await run(self._load_alone, index, Trust(self._proven, garbled))
        if isinstance(page, OwnText):
            return await read_own_text(reader, self.source.name, index, page)
        return await read_still(reader, self.source.name, index, page)

    def loaded(self, indices: Sequence[int]) -> Generator[tuple[int, Page | InputError]]:
        with closing(Pages(self.source, self.contents)) as pages:
            for index in indices:
                try:
                    yield index, self._load(pages, index, Trust(self._proven))
                except InputError as error:
                    yield index, error

    async def _garbled(self, page: OwnText) -> set[int]:
        garbled = await garbled_fonts(self.reader, page)
        self._proven.update(*(it.shapes for it in page.samples if it.font not in garbled))
        return garbled

    def _load_alone(self, index: int, trust: Trust) -> Page:
        with closing(Pages(self.source, self.contents)) as pages:
            return self._load(pages, index, trust)

    def _load(self, pages: Pages, index: int, trust: Trust) -> Page:
        if self.reader.engine.reads_text:
            return pages.load_text(index, self.reader.options, trust)
        return pages.load(index)


async def _read_video(reader: PictureReader, admitted: Admitted, emit: Emit[Record]) -> None:
    from streamocr.pipeline.video import live, session  # the survey has loaded the decoder by now
    from streamocr.pipeline.video.context import VideoContext

    read = live.read_url if admitted.source.is_url else session.read_file
    try:
        await reader.prepare_for_video()
        if admitted.source.live:
            await read(VideoContext(reader, admitted, emit))
        else:
            async with admitted.turns.videos:
                if not admitted.stop.requested:
                    await read(VideoContext(reader, admitted, emit))
    finally:
        admitted.report(None)
