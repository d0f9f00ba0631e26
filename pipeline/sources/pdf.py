"""PDF pages as pictures."""

import math
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, BinaryIO

import pypdfium2 as pdfium

from pipeline.sources.images import check_size
from stages.errors import InputError
from stages.shapes.tensors import Array

DPI = 200
MOST_PIXELS = 40_000_000  # a poster is drawn at fewer dots an inch

_one_at_a_time = threading.Lock()  # PDFium is not thread-safe, even for different documents


class Document:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        with _one_at_a_time:
            self._document = _open(file)
            self.pages = len(self._document)

    def render(self, index: int) -> Array:
        with _one_at_a_time, closing(self._document[index]) as page:
            width, height = page.get_size()
            scale = min(DPI / 72, math.sqrt(MOST_PIXELS / (width * height)))
            check_size(math.ceil(width * scale), math.ceil(height * scale))
            with closing(page.render(scale=scale, rev_byteorder=True)) as bitmap:
                pixels: Array = bitmap.to_numpy()[..., :3].copy()
        return pixels

    def close(self) -> None:
        with _one_at_a_time:
            self._document.close()


@contextmanager
def opened(file: BinaryIO) -> Iterator[Document]:
    with closing(Document(file)) as document:
        yield document


def _open(file: BinaryIO) -> Any:
    try:
        document = pdfium.PdfDocument(file)
    except pdfium.PdfiumError as error:
        if error.err_code == pdfium.raw.FPDF_ERR_PASSWORD:
            raise InputError("the PDF needs a password", "encrypted") from error
        raise InputError("the PDF is damaged") from error
    document.init_forms()  # or filled-in fields stay blank
    return document
