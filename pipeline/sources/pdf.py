"""PDF pages as pictures."""

import math
import threading
from contextlib import closing, suppress
from typing import Any, BinaryIO

import pypdfium2 as pdfium

from streamocr.pipeline.sources.pixels import LONGEST_SIDE, check_size
from streamocr.stages.errors import InputError
from streamocr.stages.shapes.tensors import Array

DPI = 200
MOST_PIXELS = 40_000_000  # a poster is drawn at fewer dots an inch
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
        with _one_at_a_time, closing(self._page(index)) as page:
            width, height = page.get_size()
            scale = min(
                DPI / 72,
                math.sqrt(MOST_PIXELS / (width * height or 1)),
                LONGEST_SIDE / (max(width, height) + 1),
            )
            check_size(math.ceil(width * scale), math.ceil(height * scale))
            with closing(page.render(scale=scale, rev_byteorder=True)) as bitmap:
                pixels: Array = bitmap.to_numpy()[..., :3].copy()
        return pixels

    def close(self) -> None:
        with _one_at_a_time:
            self._document.close()

    def _page(self, index: int) -> Any:
        self._drawn += 1
        if self._drawn % PAGES_HELD == 0:
            self._document.close()
            self._document = _open(self._file)
        return self._document[index]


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
