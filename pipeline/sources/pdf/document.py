"""An open PDF, which gives its pages as pictures or as text."""

import math
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, BinaryIO

import pypdfium2 as pdfium

from streamocr.pipeline.config.options import ReadOptions
from streamocr.pipeline.sources.pdf.own_text import OwnText, Trust
from streamocr.pipeline.sources.pdf.page import DPI, MOST_PIXELS, Page
from streamocr.pipeline.sources.pdf.text import own_text
from streamocr.stages.errors import InputError
from streamocr.stages.shapes.tensors import Array

PAGES_HELD = 64  # PDFium keeps what it has read of every page, until the file is opened anew

_one_at_a_time = threading.Lock()  # PDFium is not thread-safe, even for different documents


class Document:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._drawn = file, 0
        with _one_at_a_time:
            self._document = _open(file)
            self.pages = len(self._document)

    def largest(self) -> int:
        """The pixels of the largest page that can be measured."""
        points = 0.0
        with _one_at_a_time:
            for index in range(self.pages):
                with suppress(pdfium.PdfiumError):
                    points = max(points, math.prod(self._document.get_page_size(index)))
        return round(min(points * (DPI / 72) ** 2, MOST_PIXELS))

    def render(self, index: int) -> Array:
        with self.page(index) as page:
            return page.render()

    def read(self, index: int, options: ReadOptions, trust: Trust) -> OwnText | Array:
        """The page's own text, or its picture if it has none that can be trusted."""
        with self.page(index) as page:
            return own_text(page, options, trust) or page.render()

    def close(self) -> None:
        with _one_at_a_time:
            self._document.close()

    @contextmanager
    def page(self, index: int) -> Iterator[Page]:
        with _one_at_a_time:
            self._drawn += 1
            if self._drawn % PAGES_HELD == 0:
                self._document.close()
                self._document = _open(self._file)
            with closing(self._document[index]) as page:
                yield Page(page)


def _open(file: BinaryIO) -> Any:
    try:
        document = pdfium.PdfDocument(file)
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise InputError(
                "the PDF is encrypted: it needs a password or a key", "encrypted"
            ) from error
        raise InputError("the PDF is truncated or damaged") from error
    document.init_forms()  # or filled-in fields stay blank
    return document
