"""Invisible text for a PDF page, laid over the visible words so that it selects as they do."""

from collections.abc import Iterable
from functools import cache
from io import BytesIO

import numpy as np
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from pikepdf import Dictionary, Name, Page, Pdf

from streamocr.pipeline.records import Frame, Line
from streamocr.pipeline.sinks.pdf.text_places import (
    EM,
    NARROWEST,
    PlacedWord,
    placed_words,
    width_of,
)
from streamocr.stages.errors import InputError
from streamocr.stages.shapes.tensors import Array

ASCENT, DESCENT = 800, -200
FONT_NAME = "StreamocrBlank"
CMAP = """/CIDInit /ProcSet findresource begin 12 dict begin begincmap
/CIDSystemInfo << /Registry (Adobe) /Ordering (UCS) /Supplement 0 >> def
/CMapName /Adobe-Identity-UCS def /CMapType 2 def
1 begincodespacerange <0000> <FFFF> endcodespacerange
{}
endcmap CMapName currentdict /CMap defineresource pop end end"""


class TextLayer:
    """One document's. Its font draws nothing, and has a code for each character that is used."""

    def __init__(self, pdf: Pdf) -> None:
        self._pdf, self._font = pdf, pdf.make_indirect(Dictionary())
        self._name = Name.random(prefix="Ocr")
        self._codes: dict[str, int] = {}

    def add(self, page: Page, lines: Iterable[Line], to_user_space: Array) -> None:
        shown = [self._shown(word) for line in lines for word in placed_words(line)]
        if shown:
            page.add_resource(self._font, Name.Font, self._name)
            matrix = " ".join(f"{it:.8f}" for it in to_user_space[:, :2].ravel())
            # It goes first, as the page's own content may leave any state behind.
            content = "\n".join([f"q {matrix} cm BT 3 Tr", *shown, "ET Q\n"])
            page.contents_add(self._pdf.make_stream(content.encode()), prepend=True)

    def finish(self) -> None:
        if not self._codes:
            return
        pdf, name = self._pdf, Name(f"/{FONT_NAME}")
        descriptor = Dictionary(
            Type=Name.FontDescriptor, FontName=name, Flags=4, FontBBox=[0, DESCENT, EM, ASCENT],
            ItalicAngle=0, Ascent=ASCENT, Descent=DESCENT, CapHeight=ASCENT, StemV=80,
            FontFile2=pdf.make_stream(_blank_font(), Length1=len(_blank_font())),
        )  # fmt: skip
        glyphs = Dictionary(
            Type=Name.Font, Subtype=Name.CIDFontType2, BaseFont=name,
            CIDSystemInfo=Dictionary(Registry="Adobe", Ordering="Identity", Supplement=0),
            FontDescriptor=pdf.make_indirect(descriptor), W=[1, list(map(width_of, self._codes))],
            CIDToGIDMap=pdf.make_stream(b"\0\1" * (len(self._codes) + 1)),
        )  # fmt: skip
        font = self._font
        font.Type, font.Subtype, font.BaseFont = Name.Font, Name.Type0, name
        font.Encoding, font.DescendantFonts = Name("/Identity-H"), [pdf.make_indirect(glyphs)]
        font.ToUnicode = pdf.make_stream(self._to_unicode().encode())

    def _shown(self, word: PlacedWord) -> str:
        """In pixels, whose y runs down."""
        text, size, (cos, sin) = word.text, word.size, word.direction
        x, y = word.start + np.array([-sin, cos]) * size * (ASCENT / EM - 0.5)
        stretch = word.length / (size * sum(map(width_of, text.rstrip())) / EM)
        codes = "".join(f"{self._codes.setdefault(it, len(self._codes) + 1):04X}" for it in text)
        place = f"{cos} {sin} {sin} {-cos} {x:.1f} {y:.1f} Tm"
        return f"{self._name} {size:.1f} Tf {100 * stretch:.2f} Tz {place} <{codes}> Tj"

    def _to_unicode(self) -> str:
        pairs = [
            f"<{code:04X}> <{it.encode('utf-16-be').hex()}>" for it, code in self._codes.items()
        ]
        groups = (pairs[at : at + 100] for at in range(0, len(pairs), 100))  # the format's limit
        return CMAP.format(
            "\n".join(f"{len(it)} beginbfchar {' '.join(it)} endbfchar" for it in groups)
        )


def check_size(frame: Frame, width: int, height: int) -> None:
    if (frame.width, frame.height) != (width, height):
        raise InputError("the original has changed since it was read")


@cache
def _blank_font() -> bytes:
    """Its one glyph has an outline without area, as some viewers select only what has a size."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, DESCENT))
    pen.lineTo((NARROWEST, ASCENT))
    pen.closePath()
    glyph, names = pen.glyph(), [".notdef", "blank"]
    builder = FontBuilder(EM)
    builder.setupGlyphOrder(names)
    builder.setupCharacterMap({})
    builder.setupGlyf(dict.fromkeys(names, glyph))
    builder.setupHorizontalMetrics(dict.fromkeys(names, (NARROWEST, 0)))
    builder.setupHorizontalHeader(ascent=ASCENT, descent=DESCENT)
    builder.setupNameTable({"familyName": FONT_NAME, "styleName": "Regular"})
    builder.setupPost()
    builder.save(file := BytesIO())
    return file.getvalue()
