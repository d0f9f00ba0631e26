"""From a PDF page that has text of its own to its frame."""

import unicodedata
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from rapidfuzz.distance import Indel

from streamocr.pipeline.engine.concurrency import gather
from streamocr.pipeline.read.page import laid_out
from streamocr.pipeline.read.picture import MOST_LINES, PictureReader, unread_in
from streamocr.pipeline.read.still import read_areas
from streamocr.pipeline.records import Frame
from streamocr.pipeline.regions import outside
from streamocr.pipeline.sources.pdf.own_text import UNKNOWN, OwnText, Sample
from streamocr.pipeline.sources.pdf.unknown import filled
from streamocr.stages.errors import InputError
from streamocr.stages.ocr.geometry import Rect, letter_size
from streamocr.stages.ocr.orientation import ReadLine
from streamocr.stages.ocr.recognition import Reading

LEAST_LIKENESS = 0.5
SURE = 0.97
FEWEST_SURE = 8  # letters; a few Cyrillic or Greek ones can pass for Latin


async def garbled_fonts(reader: PictureReader, page: OwnText) -> set[int]:
    """Those whose glyphs do not look like the characters that the file gives for them."""

    async def read(sample: Sample) -> Reading:
        (line,) = await reader.read(sample.picture, [sample.line.quad])
        return line.reading

    if not page.samples:
        return set()
    pairs = zip(page.samples, await gather(read, page.samples), strict=True)
    alphabet = await reader.alphabet()
    return {it.font for it, seen in pairs if is_garbled(it.line.reading, seen, alphabet)}


def is_garbled(claimed: Reading, seen: Reading, alphabet: Container[str]) -> bool:
    """The recogniser's doubts count only against letters that it knows."""
    letters = bare(_from_the_left(claimed))
    if Indel.normalized_similarity(letters, bare(_from_the_left(seen))) >= LEAST_LIKENESS:
        return False
    known = sum(letter.isalnum() and letter in alphabet for letter in letters)
    is_sure = len(seen.letters) >= FEWEST_SURE and seen.score >= SURE
    return is_sure or known > len(letters) / 2


def _from_the_left(reading: Reading) -> str:
    return "".join(reading.letters[at] for at in np.argsort(reading.places, kind="stable"))


def bare(text: str) -> str:
    """Without spaces, case, accents and ligatures, on which two readings may well differ."""
    parts = unicodedata.normalize("NFKD", text).casefold()
    return "".join(it for it in parts if not it.isspace() and not unicodedata.combining(it))


async def read_own_text(reader: PictureReader, name: str, index: int, page: OwnText) -> Frame:
    if len(page.lines) > MOST_LINES:
        message = f"{len(page.lines):,} lines on one page is over the limit of {MOST_LINES:,}"
        raise InputError(message, "too_large")
    seen = [] if page.rest is None else await read_areas(reader, page.rest, page.areas)
    page = await _with_unknown_read(reader, page)
    return await reader.engine.threads.run(_frame, reader, name, index, page, seen)


async def _with_unknown_read(reader: PictureReader, page: OwnText) -> OwnText:
    """The whole line is read, as a glyph or two alone give the recogniser too little to go by."""
    lines = list(page.lines)
    doubted = [at for at, line in enumerate(lines) if UNKNOWN in line.reading.text]
    if not doubted or page.picture is None:
        return page
    seen = await reader.read(page.picture, [lines[at].quad for at in doubted])
    for at, other in zip(doubted, seen, strict=True):
        reading = await reader.engine.threads.run(filled, lines[at].reading, other.reading)
        lines[at] = ReadLine(lines[at].quad, reading)
    return replace(page, lines=lines, picture=page.picture if reader.options.pictures else None)


def _frame(
    reader: PictureReader, name: str, index: int, page: OwnText, seen: Sequence[ReadLine]
) -> Frame:
    options, whole = reader.options, page.whole
    found = [line for line in page.lines if outside(options.ignore or (), whole, [line.quad])]
    found += _new(seen, page.lines)
    lines, blocks = laid_out(found, bool(options.words), page.rules)
    frame = partial(Frame, name, index, None, whole.width, whole.height, picture=page.picture)
    return frame(lines, blocks=blocks, unread=unread_in(found))


def _new(seen: Sequence[ReadLine], own: Sequence[ReadLine]) -> Iterator[ReadLine]:
    places = np.array([Rect.around(line.quad) for line in own] if seen else [])
    for line in seen:
        reach = Rect.around(line.quad).grown(letter_size(line.quad), 0)
        near = ((places[:, :2] < reach[2:]) & (places[:, 2:] > reach[:2])).all(axis=1)
        if not _repeats(line, [own[at] for at in np.flatnonzero(near).tolist()]):
            yield line


def _repeats(seen: ReadLine, near: Sequence[ReadLine]) -> bool:
    """Text may be drawn twice for a shadow, or be given whole at the first of its glyphs."""
    place, size, text = Rect.around(seen.quad), letter_size(seen.quad), bare(seen.reading.text)
    alike = [it for it in near if size / 2 < letter_size(it.quad) < 2 * size]
    if sum(place.share_in(Rect.around(it.quad)) for it in alike) > 0.5:
        return True
    beside = (it for it in alike if abs(it.quad[:, 1].mean() - place.centre[1]) < size / 2)
    return len(text) > 3 and any(text in bare(it.reading.text) for it in beside)
