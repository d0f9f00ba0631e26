"""What a source holds, known by its content and never by its suffix."""

import stat
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Literal, NamedTuple

import numpy as np
from PIL import UnidentifiedImageError

from streamocr.pipeline.config.options import ReadOptions
from streamocr.pipeline.config.sources import page_ranges
from streamocr.pipeline.sources import images
from streamocr.pipeline.sources.inputs import Source
from streamocr.pipeline.sources.network.urls import Url
from streamocr.pipeline.sources.pdf.own_text import OwnText, Trust
from streamocr.stages.errors import InputError, as_input_error
from streamocr.stages.shapes.tensors import Array

# The PDF and video modules are imported on first use: their libraries are slow to load.
if TYPE_CHECKING:
    from streamocr.pipeline.sources.pdf import document as pdf


class Contents(NamedTuple):
    kind: Literal["image", "pdf", "video"]
    pages: int = 1
    seconds: float | None = None
    pixels: int = 0
    """Those of its largest page, where that has yet to be decoded."""

    def chosen(self, pages: str | None) -> list[int]:
        """The indices that `pages` selects, each once and in the file's order."""
        ranges = page_ranges(pages if pages and (self.kind == "pdf" or self.pages > 1) else "1-")
        indices = {
            i for first, last in ranges for i in range(first - 1, int(min(last, self.pages)))
        }
        if not indices:
            raise InputError(f"pages {pages} lie beyond the last, which is {self.pages}", "outside")
        return sorted(indices)


def survey(source: Source) -> Contents:
    """A URL is taken for video, unseen."""
    with as_input_error():
        if isinstance(source.content, InputError):
            raise source.content
        if isinstance(source.content, Url):
            from streamocr.pipeline.sources.network.connection import check_usable

            check_usable(source.content)
            return Contents("video")
        if not isinstance(source.content, Path | bytes):
            return Contents("image")
        if isinstance(source.content, Path) and not stat.S_ISREG(source.content.stat().st_mode):
            raise InputError("not a regular file", "unsupported")
        contents = _survey_file(source)
    if contents.pages > images.MOST_PAGES:
        raise InputError(f"it is over the limit of {images.MOST_PAGES:,} pages", "too_large")
    return contents


def _survey_file(source: Source) -> Contents:
    with source.open() as file:
        head = file.read(1024)
        if not head:
            raise InputError("the file is empty", "unsupported")
        try:
            with closing(images.Document(file)) as image:
                if not image.is_video:
                    return Contents("image", image.pages, pixels=image.pixels)
        except UnidentifiedImageError:
            if b"%PDF-" in head:
                with closing(_pdf_document(file)) as document:
                    return Contents("pdf", document.pages, pixels=document.largest())
    from streamocr.pipeline.sources.video import length_of

    return Contents("video", seconds=length_of(source))


class Pages:
    """Keeps its file open from page to page. For one thread at a time, and quickest in order."""

    def __init__(self, source: Source, contents: Contents) -> None:
        self._source, self._contents = source, contents
        self._stack = ExitStack()
        self._document: images.Document | pdf.Document | None = None

    def load(self, index: int) -> Array:
        if isinstance(self._source.content, np.ndarray):
            return self._source.content
        with self._opened(index) as document:
            return document.render(index)

    def load_text(self, index: int, options: ReadOptions, trust: Trust) -> OwnText | Array:
        """A PDF page's own text. Any other page gives its picture."""
        if self._contents.kind != "pdf" or not options.pdf.own_text:
            return self.load(index)
        with self._opened(index) as document:
            assert not isinstance(document, images.Document)
            return document.read(index, options, trust)

    def close(self) -> None:
        self._stack.close()

    @contextmanager
    def _opened(self, index: int) -> Iterator["images.Document | pdf.Document"]:
        try:
            with as_input_error():
                self._document = self._document or self._open()
                yield self._document
        except InputError as error:
            page = f"page {index + 1}: " if self._contents.pages > 1 else ""
            raise InputError(f"{page}{error}", error.code) from error

    def _open(self) -> "images.Document | pdf.Document":
        file = self._stack.enter_context(self._source.open())
        kind = _pdf_document if self._contents.kind == "pdf" else images.Document
        document = kind(file)
        self._stack.callback(document.close)
        return document


def _pdf_document(file: BinaryIO) -> "pdf.Document":
    from streamocr.pipeline.sources.pdf import document as pdf

    return pdf.Document(file)
