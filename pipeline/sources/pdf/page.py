"""One open page of a PDF: its pixels, and its characters in those pixels."""

import ctypes
import math
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
import pypdfium2 as pdfium
from pypdfium2 import raw

from streamocr.pipeline.sources.pdf.glyphs import Characters, Glyphs, Run
from streamocr.pipeline.sources.pixels import LONGEST_SIDE, check_size
from streamocr.stages.ocr.geometry import Rect
from streamocr.stages.shapes.tensors import Array

DPI = 200
MOST_PIXELS = 40_000_000  # a poster is drawn at fewer dots an inch
MOST_CHARACTERS = 200_000  # a broadsheet page has about 40,000
_WHITE = (255, 255, 255, 255)


class Page:
    def __init__(self, page: Any) -> None:
        self._page = page
        self._last_sketch: tuple[set[Run], Array] | None = None
        width, height = page.get_size()
        self.scale: float = min(
            DPI / 72,
            math.sqrt(MOST_PIXELS / (width * height or 1)),
            LONGEST_SIDE / (max(width, height) + 1),
        )
        self.whole = Rect(0, 0, math.ceil(width * self.scale), math.ceil(height * self.scale))
        check_size(self.whole.width, self.whole.height)

    def render(self, area: Rect | None = None, without: Iterable[Run] = ()) -> Array:
        """RGB."""
        with _hidden(without):
            return self._draw(area or self.whole, self.whole, channels=3)

    def sketch(self, without: Iterable[Run] = ()) -> Array:
        """At half the size, with a fourth channel that makes it quicker to draw and compare."""
        runs = set(without)
        if not self._last_sketch or self._last_sketch[0] != runs:
            half = Rect(0, 0, math.ceil(self.whole.width / 2), math.ceil(self.whole.height / 2))
            with _hidden(runs):
                self._last_sketch = runs, self._draw(half, half, channels=4)
        return self._last_sketch[1]

    def to_user_space(self) -> Array:
        """The 3x3 matrix that takes a row of (x, y, 1) in pixels to the page's own coordinates."""
        width, height, corners = self.whole.width, self.whole.height, []
        for corner in ((0, 0), (width, 0), (0, height)):
            x, y = ctypes.c_double(), ctypes.c_double()
            raw.FPDF_DeviceToPage(self._page, 0, 0, width, height, 0, *corner, x, y)
            corners.append((x.value, y.value, 1))
        origin, right, below = np.array(corners)
        return np.array([(right - origin) / width, (below - origin) / height, origin])

    def text(self) -> tuple[Glyphs, list[Run]] | None:
        with closing(self._page.get_textpage()) as text:
            if not 0 < text.count_chars() <= MOST_CHARACTERS:
                return None
            return Characters(text, np.linalg.inv(self.to_user_space())[:, :2]).drawn()

    def _draw(self, area: Rect, whole: Rect, channels: int) -> Array:
        kind = raw.FPDFBitmap_BGR if channels == 3 else raw.FPDFBitmap_BGRx
        place = -area.left, -area.top, whole.width, whole.height, 0
        flags = raw.FPDF_ANNOT | raw.FPDF_REVERSE_BYTE_ORDER
        with closing(pdfium.PdfBitmap.new_native(area.width, area.height, kind)) as bitmap:
            bitmap.fill_rect(_WHITE, 0, 0, area.width, area.height)
            raw.FPDF_RenderPageBitmap(bitmap, self._page, *place, flags)
            if self._page.formenv:
                raw.FPDF_FFLDraw(self._page.formenv, bitmap, self._page, *place, flags)
            pixels: Array = bitmap.to_numpy()  # the buffer is Python's, and outlives the bitmap
        return pixels


@contextmanager
def _hidden(runs: Iterable[Run]) -> Iterator[None]:
    handles = [ctypes.cast(run.handle, raw.FPDF_PAGEOBJECT) for run in runs]
    for handle in handles:
        raw.FPDFPageObj_SetIsActive(handle, False)
    try:
        yield
    finally:
        for handle in handles:
            raw.FPDFPageObj_SetIsActive(handle, True)
