"""A PDF page's own text, as far as a viewer shows it, and what is left for OCR."""

import unicodedata
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from itertools import pairwise

import numpy as np

from streamocr.pipeline.config.options import ReadOptions
from streamocr.pipeline.regions import areas_of
from streamocr.pipeline.sources.pdf.glyphs import Glyphs, Run
from streamocr.pipeline.sources.pdf.lines import Setting
from streamocr.pipeline.sources.pdf.marks import rules_and_areas
from streamocr.pipeline.sources.pdf.own_text import UNKNOWN, OwnText, Sample, Shape, Trust
from streamocr.pipeline.sources.pdf.page import Page
from streamocr.pipeline.sources.pdf.visibility import SPECK, visible
from streamocr.stages.ocr.geometry import Rect, aspect, thickness
from streamocr.stages.ocr.orientation import ReadLine
from streamocr.stages.shapes.tensors import Array

SMALLEST_SIZE = 4  # pixels, or 1.5 points: text that is meant for no eye
SAMPLE_GLYPHS = 14
NO_FONT = -1
NARROWEST = 0.15  # heights for a glyph; text that stands in for other glyphs has no true boxes
FEWEST_FOUND = 3  # glyphs in a line; the detector may miss fewer
FEWEST_DISTINCT = 4  # less says nothing about a font


def own_text(page: Page, options: ReadOptions, trust: Trust) -> OwnText | None:
    """None if all must be read by OCR. So must a line that has no glyph to be trusted."""
    wanted = areas_of(options.roi or (), page.whole)
    if not (text := page.text()):
        return None
    glyphs, runs = text
    shown = visible(page, glyphs, runs)
    shown &= np.array([run.size >= SMALLEST_SIZE for run in runs])[glyphs.runs]
    doubted = shown & _doubted(glyphs, shown, runs, trust.garbled)
    within = np.any([glyphs.within(area) for area in wanted], axis=0)
    if not (shown & ~doubted & within).any():
        return None
    if doubted.any():
        glyphs = replace(glyphs, letters=np.where(doubted, UNKNOWN, glyphs.letters))
        shown &= ~doubted | ((glyphs.ink[:, 2:] - glyphs.ink[:, :2]).max(axis=1) >= SPECK)
        shown &= ~_left_to_ocr(glyphs, shown, runs)
    kept = shown & within
    setting = Setting(_closed_up(glyphs, kept), runs)
    covers = setting.quads(setting.lines())
    taken = [runs[at] for at in np.unique(glyphs.runs[shown])]
    rules, marked = rules_and_areas(page.sketch(without=taken), list(covers))
    members = setting.lines(rules)
    areas = [both for one in marked for other in wanted if (both := one & other).area]
    rest = page.render(without=taken) if areas else None
    samples = list(_samples(page, setting, members, runs, trust.proven))
    picture = page.render() if options.pictures or (kept & doubted).any() else None
    return OwnText(page.whole, setting.read(members), samples, rules, areas, rest, picture)


def _doubted(glyphs: Glyphs, shown: Array, runs: Sequence[Run], garbled: Set[int]) -> Array:
    """Whole runs, as one senseless glyph casts doubt on the rest."""
    senseless = [it for it in np.unique(glyphs.letters).tolist() if _is_senseless(it)]
    bad = np.array([run.font in garbled for run in runs])
    bad[glyphs.runs[shown & np.isin(glyphs.letters, senseless)]] = True
    doubted: Array = bad[glyphs.runs]
    return doubted


def _left_to_ocr(glyphs: Glyphs, shown: Array, runs: Sequence[Run]) -> Array:
    """Lines of unknown glyphs alone. No less than a run can be left on the page."""
    setting, needed = Setting(glyphs[shown], runs), np.zeros(len(runs), bool)
    for line in setting.lines():
        if len(line) < FEWEST_FOUND or (setting.glyphs.letters[line] != UNKNOWN).any():
            needed[setting.glyphs.runs[line]] = True
    left: Array = ~needed[glyphs.runs]
    return left


def _is_senseless(letter: str) -> bool:
    return letter == UNKNOWN or unicodedata.category(letter) in ("Cc", "Co", "Cs")


def _closed_up(glyphs: Glyphs, kept: Array) -> Glyphs:
    """Where glyphs were left out, the gap that remains decides whether there is a space."""
    follows_hole = ~np.roll(kept, 1) & (glyphs.before == "")
    return replace(glyphs, before=np.where(follows_hole, "\n", glyphs.before))[kept]


def _samples(
    page: Page, setting: Setting, lines: Sequence[Array], runs: Sequence[Run], proven: Set[Shape]
) -> Iterator[Sample]:
    fonts = np.array([run.font for run in runs])[setting.glyphs.runs]
    fonts[setting.glyphs.letters == UNKNOWN] = NO_FONT
    for font, part in _most_varied(setting.glyphs, fonts, lines).items():
        if font == NO_FONT or _shapes(setting, part) <= proven:
            continue
        ((quad, reading),) = setting.read([part])
        area = Rect.around(quad).grown(*[thickness(quad) / 4] * 2) & page.whole
        if area.area and aspect(quad) > NARROWEST * len(part):
            line = ReadLine(quad - np.array(area[:2], np.float32), reading)
            yield Sample(font, page.render(area), line, _shapes(setting, fonts == font))


def _most_varied(glyphs: Glyphs, fonts: Array, lines: Sequence[Array]) -> dict[int, Array]:
    """For each font, the start of a stretch in it that has the most different glyphs."""
    order = np.concatenate(lines)
    ends = np.union1d(np.cumsum(list(map(len, lines))), np.flatnonzero(np.diff(fonts[order])) + 1)
    widths = np.round(glyphs.ink[order, 2] - glyphs.ink[order, 0])  # the letters may all be one
    text, best = glyphs.letters[order].tolist(), dict[int, tuple[int, Array]]()
    for start, end in pairwise([0, *ends.tolist()]):
        part, font = slice(start, min(end, start + SAMPLE_GLYPHS)), int(fonts[order[start]])
        distinct = len(set(zip(text[part], widths[part].tolist(), strict=True)))
        if distinct >= FEWEST_DISTINCT and distinct > best.get(font, (0,))[0]:
            best[font] = distinct, order[part]
    return {font: part for font, (_, part) in best.items()}


def _shapes(setting: Setting, which: Array) -> set[Shape]:
    ink, sizes = setting.glyphs.ink[which], setting.sizes[which, None]
    widths, heights = np.round(100 * (ink[:, 2:] - ink[:, :2]) / sizes).astype(int).T.tolist()
    return set(zip(setting.glyphs.letters[which].tolist(), widths, heights, strict=True))
