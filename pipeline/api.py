"""The Python front door."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

from streamocr.pipeline.config.loading import load_settings, validated
from streamocr.pipeline.config.options import ReadOptions, read_options
from streamocr.pipeline.config.settings import Settings
from streamocr.pipeline.config.sources import SourceOptions
from streamocr.pipeline.engine.concurrency import in_own_task
from streamocr.pipeline.engine.engine import Engine, open_engine
from streamocr.pipeline.engine.stats import Stats
from streamocr.pipeline.local import LocalReader, read_page
from streamocr.pipeline.read.cursor import Cursor
from streamocr.pipeline.read.inference import infer
from streamocr.pipeline.read.picture import PictureReader
from streamocr.pipeline.read.stream import Reader, RecordStream, open_stream
from streamocr.pipeline.records import Checkpoint, Frame, language_error
from streamocr.pipeline.sources.inputs import Input, Inputs, single
from streamocr.pipeline.sources.media import survey
from streamocr.stages.devices.protocol import Device
from streamocr.stages.errors import InputError, SetupError

Roi = str | Sequence[float] | Sequence[str | Sequence[float]]


class Pipeline:
    """Reads text from images, PDFs and video, while it is open as an `async with` block.

    `config` is a YAML file or a preset's name, and `settings` override it. `device` is a name or
    a back end of your own. Raises `ConfigError` here, and any `SetupError` on entering. However
    the block is left, running device work is waited for and every thread ends.
    """

    def __init__(
        self,
        config: str | PathLike[str] | None = None,
        *,
        device: str | Device | None = None,
        **settings: Any,
    ) -> None:
        self._own_device = None if isinstance(device, str) else device
        named = {"device": device} if isinstance(device, str) else {}
        given = {key: value for key, value in (settings | named).items() if value is not None}
        self.settings: Settings = load_settings(config, given)
        self._engine: Engine | None = None
        self._lifetime: AsyncExitStack | None = None

    async def __aenter__(self) -> Self:
        if self._lifetime:
            raise SetupError("the pipeline is already open")
        async with AsyncExitStack() as stack:
            engine = in_own_task(open_engine(self.settings, self._own_device))
            self._engine = await stack.enter_async_context(engine)
            self._lifetime = stack.pop_all()
        return self

    async def __aexit__(self, *exception: object) -> None:
        lifetime, self._lifetime, self._engine = self._lifetime, None, None
        if lifetime:
            await lifetime.aclose()

    async def read(
        self,
        picture: Input,
        *,
        name: str | None = None,
        roi: Roi | None = None,
        ignore: Roi | None = None,
        pages: str | int | None = None,
        words: bool | None = None,
        language: str | None = None,
    ) -> Frame:
        """Reads one image: a path, bytes, a PIL image or an RGB array. Safe from many tasks.

        Raises `InputError` or `DeviceLostError`. When cancelled, its queued work is dropped.
        """
        engine = self._open_engine()
        options = await self._options(
            name=name, roi=roi, ignore=ignore, pages=pages, words=words, language=language
        )
        source = await engine.threads.run(single, picture, name)
        try:
            contents = await engine.threads.run(survey, source)
            indices = contents.chosen(options.pages)
            if contents.kind == "video" or len(indices) != 1:
                raise InputError("it holds more than one picture; use stream()", "unsupported")
            frame = await read_page(PictureReader(engine, options), source, contents, indices[0])
        except InputError as error:
            raise InputError(f"{source.name}: {error}", error.code) from error
        warning = language_error(source.name, options.language).message
        return replace(frame, warning=warning) if frame.unread else frame

    @asynccontextmanager
    async def stream(
        self,
        inputs: Inputs,
        *,
        name: str | None = None,
        preset: str | Path | None = None,
        roi: Roi | None = None,
        ignore: Roi | None = None,
        start: float | str | None = None,
        end: float | str | None = None,
        pages: str | int | None = None,
        words: bool | None = None,
        language: str | None = None,
        updates: bool = False,
        pictures: bool = False,
        resume: Checkpoint | None = None,
    ) -> AsyncIterator[RecordStream]:
        """Records of a file, folder, pattern or picture, or of an iterable of them, in order.

        An input that fails gives an `Error` record. Iterating raises `DeviceLostError`, or
        whatever `inputs` raised. Leaving the block stops the reading and drops its queued work.
        """
        options = await self._options(
            name=name,
            preset=preset,
            roi=roi,
            ignore=ignore,
            start=start,
            end=end,
            pages=pages,
            words=words,
            language=language,
        )
        options, cursor = options.model_copy(update={"pictures": pictures}), Cursor(resume)
        opening = open_stream(self.reader, inputs, options, updates=updates, resume=cursor)
        async with opening as stream:
            yield stream

    async def infer(self, request: Any) -> Any:
        """Passes any object through the configured `scopes`, and gives the last one's result.

        Raises what their functions raise, `InputError` for tensors that the model cannot take,
        `DeviceError` or `DeviceLostError`. When cancelled, its queued work is dropped.
        """
        return await infer(self._open_engine(), request)

    def stats(self) -> Stats:
        return self._open_engine().stats()

    @property
    def reader(self) -> Reader:
        """What the command, the store and the cluster open their own streams on."""
        return LocalReader(self._open_engine())

    async def _options(self, **options: object) -> ReadOptions:
        given = validated(SourceOptions, options, "source")
        if given.preset:
            return await self._open_engine().threads.run(read_options, self.settings, given)
        return read_options(self.settings, given)

    def _open_engine(self) -> Engine:
        if self._engine is None:
            raise SetupError("the pipeline is not open; use `async with Pipeline() as ocr:`")
        return self._engine
