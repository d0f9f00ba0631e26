"""Invisible text for a PDF page, laid over the visible words so that it selects as they do."""

import math
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache
from io import BytesIO

import numpy as np
from bidi import get_display  # type: ignore[import-untyped]
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from pikepdf import Dictionary, Name, Page, Pdf
from PIL import ImageFont

from streamocr.pipeline.records import Frame, Line
from streamocr.pipeline.sinks.text import printable
from streamocr.stages.errors import InputError
from streamocr.stages.ocr.geometry import Quad, aspect, length, thickness
from streamocr.stages.shapes.tensors import Array

EM, ASCENT, DESCENT = 1000, 800, -200
NARROWEST = 350  # Poppler takes narrower twins, as in "all", for one letter that is printed twice
WORD_GAP = 0.2  # font sizes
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
        shown = [self._shown(text, quad) for line in lines for text, quad in _stretches(line)]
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
            FontDescriptor=pdf.make_indirect(descriptor), W=[1, list(map(_width, self._codes))],
            CIDToGIDMap=pdf.make_stream(b"\0\1" * (len(self._codes) + 1)),
        )  # fmt: skip
        font = self._font
        font.Type, font.Subtype, font.BaseFont = Name.Font, Name.Type0, name
        font.Encoding, font.DescendantFonts = Name("/Identity-H"), [pdf.make_indirect(glyphs)]
        font.ToUnicode = pdf.make_stream(self._to_unicode().encode())

    def _shown(self, text: str, quad: Quad) -> str:
        """In pixels, whose y runs down. A space at the end lies outside the quad."""
        size, (across, down) = max(thickness(quad), 1), quad[1] - quad[0]
        angle = math.atan2(down, across)
        cos, sin = math.cos(angle), math.sin(angle)
        x, y = quad[0] + np.array([-sin, cos]) * size * ASCENT / EM
        stretch = max(length(quad), 1) / (size * sum(map(_width, text.rstrip())) / EM)
        codes = "".join(f"{self._codes.setdefault(it, len(self._codes) + 1):04X}" for it in text)
        place = f"{cos:.4f} {sin:.4f} {sin:.4f} {-cos:.4f} {x:.1f} {y:.1f} Tm"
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


def _stretches(line: Line) -> Iterator[tuple[str, Quad]]:
    """A word at a time if their boxes are known. Viewers expect text as it runs from the left."""
    text = " ".join(printable(line.text).split())
    if not text:
        return
    seen = get_display(text)
    if not line.words or seen != line.text:
        yield seen, np.array(line.box, float)
        return
    words = iter(line.words)
    *firsts, last = text.split()
    for word in [*(f"{it} " for it in firsts), last]:
        parts = [next(words)]
        while sum(len(part.text) for part in parts) < len(word.rstrip()):
            parts.append(next(words))  # Chinese and Japanese have a box for each character
        first, final = parts[0].box, parts[-1].box
        quad = np.array([first[0], final[1], final[2], first[3]], float)
        if word.endswith(" "):  # Poppler joins words whose boxes touch
            quad[1:3] -= (quad[1] - quad[0]) * min(WORD_GAP / aspect(quad), 0.5)
        yield word, quad


@cache
def _width(letter: str) -> int:
    """As in an ordinary font, so that a word's place in its line is about right."""
    if unicodedata.east_asian_width(letter) in "WF":
        return EM
    usual = _usual_font().getlength(letter if letter.isascii() else "n")
    return max(round(usual), NARROWEST)


@cache
def _usual_font() -> ImageFont.ImageFont | ImageFont.FreeTypeFont:
    return ImageFont.load_default(EM)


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
