"""From what a user names to the single things that there are to read."""

import glob
import io
import os
import re
from collections.abc import AsyncGenerator, AsyncIterable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO, TypeAlias

import numpy as np
from PIL import Image

from streamocr.pipeline.config.options import ReadOptions
from streamocr.pipeline.engine.threads import Threads
from streamocr.pipeline.sources.network.urls import Url, as_url, redacted
from streamocr.pipeline.sources.pixels import pixels_in_memory
from streamocr.stages.errors import InputError, as_input_error, host_fault
from streamocr.stages.shapes.tensors import Array

# A file with one of these suffixes is an error, not a stray, when it cannot be read.
MEDIA_SUFFIX = re.compile(
    r"\.(png|jpe?g|jfif|jp2|tiff?|webp|avif|hei[cf]|bmp|gif|pdf"
    r"|mp4|m4v|mov|3gp|mkv|webm|avi|flv|wmv|mpe?g|m2ts)",
    re.IGNORECASE,
)
MISTYPED = "no such file; if it is a URL, it must begin like rtsp:// or https://"
DEFAULTS = ReadOptions()


@dataclass(frozen=True, eq=False)
class Source:
    name: str
    content: Path | bytes | Array | Url | InputError
    may_be_stray: bool = False
    options: ReadOptions = DEFAULTS

    @property
    def is_url(self) -> bool:
        return isinstance(self.content, Url)

    @property
    def live(self) -> bool:
        """Whether it may never end."""
        return isinstance(self.content, Url) and self.content.may_be_live

    def open(self) -> BinaryIO:
        if isinstance(self.content, bytes):
            return io.BytesIO(self.content)
        assert isinstance(self.content, Path)
        return self.content.open("rb")


Input: TypeAlias = str | os.PathLike[str] | bytes | Image.Image | Array | Source
Inputs: TypeAlias = Input | Iterable[Input] | AsyncIterable[Input]


async def each_input(inputs: Inputs) -> AsyncGenerator[Input]:
    if isinstance(inputs, list | tuple):  # no camera waits for the files before it
        inputs = sorted(inputs, key=_waits_its_turn)
    if isinstance(
        inputs, str | os.PathLike | bytes | bytearray | Image.Image | np.ndarray | Source
    ):
        yield inputs
    elif isinstance(inputs, io.IOBase):  # iterable, but its lines are no inputs
        raise TypeError("an input is a path or bytes, not an open file")
    elif isinstance(inputs, AsyncIterable):
        async for item in inputs:
            yield item
    else:
        thread = Threads(1, "inputs")
        boxed = ([item] for item in inputs)  # so that only the end is None
        pull = thread.submit(next, boxed, None)
        try:
            while box := await pull.outcome():
                yield box[0]
                pull = thread.submit(next, boxed, None)
        finally:
            thread.close(join=pull.done)  # the caller's iterator may block for ever


def _waits_its_turn(item: object) -> bool:
    return not (isinstance(item, str | Source) and single(item).live)


def single(item: Input, name: str | None = None) -> Source:
    if isinstance(item, Source):
        return item
    if isinstance(item, str | os.PathLike):
        if (url := as_url(os.fspath(item))) and not os.path.lexists(item):
            return Source(name or str(url), url)
        if (shown := redacted(os.fspath(item))) != os.fspath(item):
            return Source(name or shown, InputError(MISTYPED, "not_found"))
        return Source(name or shown, Path(item))
    if isinstance(item, bytes | bytearray):
        return Source(name or "<bytes>", bytes(item))
    if isinstance(item, Image.Image | np.ndarray):
        try:  # now, and as a copy: callers reuse their buffer for the next frame
            with as_input_error():
                return Source(name or "<image>", pixels_in_memory(item))
        except InputError as error:
            return Source(name or "<image>", error)
    raise TypeError(
        f"an input is a path, bytes, a PIL image or an array, not {type(item).__name__}"
    )


def expand(item: Input, options: ReadOptions = DEFAULTS) -> Iterator[Source]:
    """A `Source` keeps its own options."""
    for source in _expanded(item, options.given.name):
        yield source if source is item else replace(source, options=options)


def _expanded(item: Input, name: str | None) -> Iterator[Source]:
    """A path that exists is taken literally, whatever it looks like; else it may be a pattern."""
    source = single(item, name)
    if not isinstance(item, str | os.PathLike) or source.is_url:
        yield source
        return
    text = os.fspath(item)
    if os.path.isdir(text):  # noqa: PTH112  # unlike Path, false for "" and for any error
        yield from _walk(Path(text), name, set())
    elif os.path.lexists(text):
        yield source
    elif matches := _matches(text) or _matches(text.replace("[", "[[]")):  # in `[2024] bills/*`
        yield from _each(list(map(Path, matches)), name, set(), descend="**" not in text)
    elif isinstance(source.content, InputError):
        yield source
    else:
        yield Source(source.name, InputError("no such file, folder or match", "not_found"))


def _matches(pattern: str) -> list[str]:
    if "\0" in pattern:
        return []
    return glob.glob(pattern, recursive=True)  # noqa: PTH207  # Path.glob needs a root


def _walk(folder: Path, name: str | None, ancestors: set[Path]) -> Iterator[Source]:
    if folder.resolve() in ancestors:  # a link back up
        return
    try:
        entries = list(folder.iterdir())
    except OSError as error:
        fault = host_fault(error) or InputError(f"cannot list the folder: {error.strerror}")
        yield Source(str(folder), fault)
        return
    hidden = [path for path in entries if path.name.startswith(".")]
    for path in hidden:
        yield Source(str(path), InputError("hidden", "unsupported"), may_be_stray=True)
    yield from _each(list(set(entries) - set(hidden)), name, ancestors | {folder.resolve()})


def _each(
    paths: list[Path], name: str | None, ancestors: set[Path], *, descend: bool = True
) -> Iterator[Source]:
    for path in sorted(paths, key=_natural):
        if not os.path.isdir(path):  # noqa: PTH112
            label = f"{name}/{path.name}" if name else str(path)
            yield Source(label, path, may_be_stray=not MEDIA_SUFFIX.fullmatch(path.suffix))
        elif descend:
            yield from _walk(path, name and f"{name}/{path.name}", ancestors)


def _natural(path: Path) -> tuple[list[str | int], Path]:
    """Puts page2 before page10."""
    parts = re.split("([0-9]+)", str(path).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path
