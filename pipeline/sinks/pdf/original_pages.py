"""A PDF's pages as they are, with invisible text for the lines that they lack."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress

import numpy as np
from pikepdf import Array as PdfArray
from pikepdf import Name, Object, Page, Pdf

from streamocr.pipeline.read.document import bare
from streamocr.pipeline.records import Frame, Line
from streamocr.pipeline.sinks.pdf.hidden_text import has_hidden_text, remove_hidden_text
from streamocr.pipeline.sinks.pdf.text_layer import TextLayer, check_size
from streamocr.pipeline.sources.inputs import Source
from streamocr.pipeline.sources.pdf import document as pdf
from streamocr.pipeline.sources.pdf.glyphs import Glyphs
from streamocr.stages.errors import InputError
from streamocr.stages.ocr.geometry import Rect, letter_size
from streamocr.stages.shapes.tensors import Array

SAME_TEXT = 0.8
TYPED = (Name.Tx, Name.Ch)  # the kinds of field that hold text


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
        new = _outside(_fields(page, to_user_space), (line for line in frame.lines if line.text))
        new = list(_lacking(own[0], new)) if own else new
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


def _fields(page: Page, to_user_space: Array) -> list[Rect]:
    """Form fields and typed notes, whose text viewers search already."""
    to_pixels, places = np.linalg.inv(to_user_space)[:, :2], []
    for note in page.obj.get(Name.Annots, PdfArray()).as_list():
        with suppress(AttributeError, KeyError, TypeError, ValueError):  # as viewers pass it over
            if note.Subtype == Name.FreeText or _kind(note) in TYPED:
                left, bottom, right, top = map(float, note.Rect.as_list())
                places.append(Rect.around([(left, bottom, 1), (right, top, 1)] @ to_pixels))
    return places


def _kind(field: Object) -> Object | None:
    return field.get(Name.FT, field.get(Name.Parent, field).get(Name.FT))


def _outside(places: Sequence[Rect], lines: Iterable[Line]) -> list[Line]:
    return [it for it in lines if all(Rect.around(it.box).share_in(at) < 0.5 for at in places)]


def _lacking(own: Glyphs, lines: Iterable[Line]) -> Iterator[Line]:
    """Those that do not have much the same letters in their place, in whatever order."""
    own = own[np.argsort(own.centres[:, 1])]
    heights = own.centres[:, 1]
    for line in lines:
        slack = letter_size(np.array(line.box)) / 4
        place = Rect.around(line.box).grown(slack, slack)
        level = own[np.arange(*np.searchsorted(heights, (place.top, place.bottom)))]
        there = "".join(level.letters[level.within(place)].tolist())
        wanted = Counter(bare(line.text))
        if (wanted & Counter(bare(there))).total() < SAME_TEXT * wanted.total():
            yield line
