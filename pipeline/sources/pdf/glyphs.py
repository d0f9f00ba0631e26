"""A PDF page's characters, as PDFium finds them."""

import ctypes
import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count, repeat
from typing import Any, NamedTuple

import numpy as np
from pypdfium2 import raw

from streamocr.pipeline.sources.pdf.own_text import UNKNOWN
from streamocr.pipeline.sources.pdf.tex import symbol
from streamocr.stages.ocr.geometry import Rect
from streamocr.stages.shapes.tensors import Array

GUESSED_SPACE = "\t"
_SYMBOL_BULLET = 0xF0B7  # a private code, which office programs leave in every list
_LINE_END_HYPHEN = 2  # PDFium's code for it


def _per_character(function: Any, result: Any, outputs: int = 0) -> Any:
    """Called thousands of times a page, so it takes bare addresses and keeps the GIL."""
    arguments = ctypes.c_void_p, ctypes.c_int, *[ctypes.c_void_p] * outputs
    return ctypes.cast(function, ctypes.PYFUNCTYPE(result, *arguments))


_code_of = _per_character(raw.FPDFText_GetUnicode, ctypes.c_uint)
_is_unmapped = _per_character(raw.FPDFText_HasUnicodeMapError, ctypes.c_int)
_is_guessed = _per_character(raw.FPDFText_IsGenerated, ctypes.c_int)
_object_of = _per_character(raw.FPDFText_GetTextObject, ctypes.c_size_t)
_ink_of = _per_character(raw.FPDFText_GetCharBox, ctypes.c_int, outputs=4)
_cell_of = _per_character(raw.FPDFText_GetLooseCharBox, ctypes.c_int, outputs=1)


class Run(NamedTuple):
    """One of the page's text objects: characters of one font along one baseline."""

    handle: int
    font: int
    """Fonts are numbered in the order in which the page uses them."""
    origin: tuple[float, float]
    angle: float
    """Of the baseline, clockwise in radians."""
    size: float
    colour: tuple[int, ...] | None
    """Only for a font that the file lacks, which this machine may be unable to draw."""


@dataclass(frozen=True)
class Glyphs:
    """Arrays with an entry for each character but white space. Boxes are upright, in pixels."""

    letters: Array
    before: Array
    """What white space precedes it: a space, one that PDFium guessed, a line end, or nothing."""
    ink: Array
    cells: Array
    """The room that it takes up in its line."""
    runs: Array

    def __len__(self) -> int:
        return len(self.letters)

    @property
    def centres(self) -> Array:
        return np.asarray((self.cells[:, :2] + self.cells[:, 2:]) / 2)

    @property
    def ink_centres(self) -> Array:
        return np.asarray((self.ink[:, :2] + self.ink[:, 2:]) / 2)

    def within(self, area: Rect) -> Array:
        centres = self.centres
        return np.asarray(((centres >= area[:2]) & (centres < area[2:])).all(axis=1))

    def __getitem__(self, which: Array) -> "Glyphs":
        return Glyphs(*(column[which] for column in vars(self).values()))


class Characters:
    def __init__(self, text: Any, to_pixels: Array) -> None:
        self._text, self._to_pixels = text.raw, to_pixels
        self._codes = np.array(self._each(_code_of, range(text.count_chars())))
        self._fonts: dict[int, tuple[int, bool]] = {}
        self._symbols: dict[int, str] | None = None

    def drawn(self) -> tuple[Glyphs, list[Run]] | None:
        """Those that the page sets out to draw, so not the invisible layer of a scan."""
        letters = self._letters()
        blank = np.char.isspace(letters)
        places = np.flatnonzero(~blank & (letters != ""))
        handles = np.array(self._each(_object_of, places.tolist()), np.uintp)
        drawn = np.isin(handles, [it for it in np.unique(handles).tolist() if _is_drawn(it)])
        places, handles = places[drawn], handles[drawn]
        if not len(places):
            return None
        _, firsts, owners = np.unique(handles, return_index=True, return_inverse=True)
        starts = np.sort(firsts)  # in the page's order, which addresses do not keep
        runs = list(map(self._run, places[starts].tolist(), handles[starts].tolist()))
        numbers = np.searchsorted(starts, firsts)[owners]
        fonts = np.array([run.font for run in runs])[numbers]
        unmapped = self._unmapped(places, fonts)
        if self._symbols is None and (unmapped | (letters[places] == UNKNOWN)).any():
            self._symbols = self._tex_symbols()
            if self._symbols:  # some have the codes of white space, and so were passed over
                return self.drawn()
        if self._symbols:
            unmapped &= ~np.isin(places, list(self._symbols))
        known, indices = np.where(unmapped, UNKNOWN, letters[places]), places.tolist()
        boxes = self._ink(indices), self._cells(indices)
        return Glyphs(known, self._before(letters, blank, places), *boxes, numbers), runs

    def _before(self, letters: Array, blank: Array, places: Array) -> Array:
        before = np.where(np.isin(letters, ["\r", "\n"]), "\n", np.where(blank, " ", ""))
        spaces = np.flatnonzero(before == " ")
        before[spaces[np.array(self._each(_is_guessed, spaces.tolist()), bool)]] = GUESSED_SPACE
        return np.roll(before, 1)[places]

    def _tex_symbols(self) -> dict[int, str]:
        unmapped = np.array(self._each(_is_unmapped, range(len(self._codes))), bool)
        symbols, name = {}, ctypes.create_string_buffer(128)
        for at in np.flatnonzero(unmapped | (self._codes == 0)).tolist():
            length = raw.FPDFText_GetFontInfo(self._text, at, name, len(name), None)
            font = name.value.decode("latin-1") if 0 < length <= len(name) else ""
            if letter := symbol(font, int(self._codes[at])):
                symbols[at] = letter
        return symbols

    def _letters(self) -> Array:
        """A pair of surrogates becomes one letter and an empty string."""
        codes = self._codes.copy()
        for at, letter in (self._symbols or {}).items():
            codes[at] = ord(letter)
        for at in np.flatnonzero(codes == _LINE_END_HYPHEN).tolist():
            codes[at] = ord("-" if raw.FPDFText_IsHyphen(self._text, at) else UNKNOWN)
        codes[codes == _SYMBOL_BULLET] = ord("\u2022")
        codes[(codes == 0) | (codes > 0x10FFFF)] = ord(UNKNOWN)
        pairs = np.flatnonzero((codes[:-1] >> 10 == 0x36) & (codes[1:] >> 10 == 0x37))
        codes[pairs] = 0x10000 + ((codes[pairs] & 0x3FF) << 10) + (codes[pairs + 1] & 0x3FF)
        codes[pairs + 1] = 0
        # Python takes these four for white space, and TeX's fonts keep ligatures there.
        codes[(codes >= 0x1C) & (codes <= 0x1F)] = ord(UNKNOWN)
        letters: Array = codes.astype(np.uint32).view("U1")
        return letters

    def _unmapped(self, places: Array, fonts: Array) -> Array:
        """Where the font names no character, and PDFium gives the glyph's number instead."""
        keys = fonts << 32 | self._codes[places]
        _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
        unmapped: Array = np.array(self._each(_is_unmapped, places[firsts].tolist()), bool)[kinds]
        return unmapped

    def _run(self, index: int, handle: int) -> Run:
        matrix, x, y = raw.FS_MATRIX(), ctypes.c_double(), ctypes.c_double()
        raw.FPDFText_GetMatrix(self._text, index, matrix)
        raw.FPDFText_GetCharOrigin(self._text, index, x, y)
        em = raw.FPDFText_GetFontSize(self._text, index)
        axes = [(em * matrix.a, em * matrix.b, 0), (em * matrix.c, em * matrix.d, 0)]
        origin, (a, b), (c, d) = ([(x.value, y.value, 1), *axes] @ self._to_pixels).tolist()
        font, embedded = self._font(handle)
        size = abs(a * d - b * c) / (math.hypot(a, b) or 1)
        colour = None if embedded else self._colour(index)
        return Run(handle, font, tuple(origin), math.atan2(b, a), size, colour)

    def _font(self, handle: int) -> tuple[int, bool]:
        font = raw.FPDFTextObj_GetFont(ctypes.cast(handle, raw.FPDF_PAGEOBJECT))
        if (address := ctypes.addressof(font.contents)) not in self._fonts:
            self._fonts[address] = len(self._fonts), raw.FPDFFont_GetIsEmbedded(font) == 1
        return self._fonts[address]

    def _colour(self, index: int) -> tuple[int, ...]:
        rgba = [ctypes.c_uint() for _ in range(4)]
        raw.FPDFText_GetFillColor(self._text, index, *rgba)
        return tuple(part.value for part in rgba)

    def _ink(self, indices: list[int]) -> Array:
        sides = np.zeros((4, len(indices)))  # left, right, bottom and top
        self._each(_ink_of, indices, *map(_addresses, sides))
        return self._in_pixels(sides[[0, 2, 1, 3]].T)

    def _cells(self, indices: list[int]) -> Array:
        boxes = np.zeros((len(indices), 4), np.float32)
        self._each(_cell_of, indices, _addresses(boxes))
        return self._in_pixels(boxes)

    def _in_pixels(self, boxes: Array) -> Array:
        corners = np.nan_to_num(boxes.reshape(-1, 2)) @ self._to_pixels[:2] + self._to_pixels[2]
        one, other = corners[::2], corners[1::2]
        return np.hstack([np.minimum(one, other), np.maximum(one, other)])

    def _each(self, function: Any, *arguments: Iterable[object]) -> list[Any]:
        return list(map(function, repeat(ctypes.addressof(self._text.contents)), *arguments))


def _addresses(rows: Array) -> Iterable[int]:
    return count(rows.ctypes.data, rows.strides[0])


def _is_drawn(handle: int) -> bool:
    mode = raw.FPDFTextObj_GetTextRenderMode(ctypes.cast(handle, raw.FPDF_PAGEOBJECT))
    return mode not in (raw.FPDF_TEXTRENDERMODE_INVISIBLE, raw.FPDF_TEXTRENDERMODE_UNKNOWN)
