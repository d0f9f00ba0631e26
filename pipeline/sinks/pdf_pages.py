"""A PDF's pages as they are, with invisible text for the lines that they lack."""

from collections import Counter
from contextlib import ExitStack, closing

import numpy as np
from pikepdf import Pdf

from streamocr.pipeline.read.document import bare
from streamocr.pipeline.records import Frame, Line
from streamocr.pipeline.sinks.hidden_text import has_hidden_text, remove_hidden_text
from streamocr.pipeline.sinks.text_layer import TextLayer, check_size
from streamocr.pipeline.sources import pdf
from streamocr.pipeline.sources.inputs import Source
from streamocr.pipeline.sources.pdf_glyphs import Glyphs
from streamocr.stages.errors import InputError
from streamocr.stages.ocr.geometry import Rect, letter_size

SAME_TEXT = 0.8


class PdfPages:
    """Stays the document that it was, with its outline, links and forms, if every page is added."""

    def __init__(self, source: Source, stack: ExitStack) -> None:
        one, other = (stack.enter_context(source.open()) for _ in range(2))
        self._viewer = stack.enter_context(closing(pdf.Document(one)))
        self._pdf = stack.enter_context(Pdf.open(other))
        if len(self._pdf.pages) != self._viewer.pages:
            raise InputError("its list of pages is damaged")
        self._layer, self._stack = TextLayer(self._pdf), stack
        self._indices: list[int] = []

    def add(self, frame: Frame) -> None:
        with self._viewer.page(frame.index) as shown:
            check_size(frame, shown.whole.width, shown.whole.height)
            own, to_user_space = shown.text(), shown.to_user_space()
        page = self._pdf.pages[frame.index]
        new = [line for line in frame.lines if line.text and not (own and _is_in(line, own[0]))]
        # An earlier OCR layer gives way, unless it may hold a script that was not read now.
        if new and not (frame.unread and has_hidden_text(page)):
            remove_hidden_text(self._pdf, page)
            self._layer.add(page, new, to_user_space)
        self._indices.append(frame.index)

    def finish(self) -> Pdf:
        self._layer.finish()
        if len(self._indices) == len(self._pdf.pages):
            return self._pdf
        some = self._stack.enter_context(Pdf.new())
        some.add_pages_from(self._pdf, self._indices)
        return some


def _is_in(line: Line, own: Glyphs) -> bool:
    """Whether the page has much the same letters there already, in whatever order."""
    slack = letter_size(np.array(line.box)) / 4
    under = own.letters[own.within(Rect.around(line.box).grown(slack, slack))]
    wanted, there = (Counter(bare(it)) for it in (line.text, "".join(under.tolist())))
    return (wanted & there).total() >= SAME_TEXT * wanted.total()
