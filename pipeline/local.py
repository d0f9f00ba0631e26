"""Reads a stream's sources in this process."""

from collections.abc import AsyncGenerator, Generator, Sequence
from contextlib import closing
from functools import partial
from itertools import count

from streamocr.pipeline.engine.admission import LARGE
from streamocr.pipeline.engine.concurrency import Emit
from streamocr.pipeline.engine.engine import Engine
from streamocr.pipeline.read.picture import PictureReader
from streamocr.pipeline.read.still import read_still
from streamocr.pipeline.read.stream import Admitted, Part
from streamocr.pipeline.records import Frame, Record
from streamocr.pipeline.sources.inputs import Source
from streamocr.pipeline.sources.media import Contents, Pages, load_page
from streamocr.pipeline.sources.progress import Progress
from streamocr.stages.errors import InputError
from streamocr.stages.shapes.tensors import Array


class LocalReader:
    def __init__(self, engine: Engine) -> None:
        self.engine, self.threads, self.in_flight = engine, engine.threads, engine.in_flight

    async def parts(self, admitted: Admitted) -> AsyncGenerator[Part]:
        source, contents = admitted.source, admitted.contents
        reader = PictureReader(self.engine, source.options)
        if contents.kind == "video":
            yield partial(_read_video, reader, admitted)
            return
        chosen = contents.chosen(source.options.pages)
        left = [index for index in chosen if index >= admitted.cursor.page]
        done = count(len(chosen) - len(left))

        def report() -> None:
            progress = Progress(next(done), len(chosen), "pages")
            admitted.report(progress if progress.done < len(chosen) else None)

        async def read(index: int, page: Array | InputError | None, emit: Emit[Record]) -> None:
            try:
                if isinstance(page, InputError):
                    raise page
                async with self.engine.admission.in_stream(contents.pixels):
                    if page is None:
                        page = await self.threads.run(load_page, source, contents, index)
                    frame = await read_still(reader, source.name, index, page)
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
        async with self.threads.iterate(_loaded(Pages(source, contents), left)) as pages:
            async for index, page in pages:
                yield partial(read, index, page)


async def read_page(reader: PictureReader, source: Source, contents: Contents, index: int) -> Frame:
    """One image or page, outside any stream."""
    async with reader.engine.admission.alone(contents.pixels):
        page = await reader.engine.threads.run(load_page, source, contents, index)
        return await read_still(reader, source.name, index, page)


def _loaded(pages: Pages, indices: Sequence[int]) -> Generator[tuple[int, Array | InputError]]:
    with closing(pages):
        for index in indices:
            try:
                yield index, pages.load(index)
            except InputError as error:
                yield index, error


async def _read_video(reader: PictureReader, admitted: Admitted, emit: Emit[Record]) -> None:
    from streamocr.pipeline.video import live, session  # the survey has loaded the decoder by now
    from streamocr.pipeline.video.context import VideoContext

    read = live.read_url if admitted.source.is_url else session.read_file
    try:
        if admitted.source.live:
            await read(VideoContext(reader, admitted, emit))
        else:
            async with admitted.turns.videos:
                if not admitted.stop.requested:
                    await read(VideoContext(reader, admitted, emit))
    finally:
        admitted.report(None)
