"""Signs of another script, and the order of Arabic."""
# ruff: noqa: RUF001

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamocr.stages.ocr.geometry import Rect
from streamocr.stages.ocr.recognition import as_written, logical_order
from streamocr.stages.ocr.scripts import Sign, sign_in_pixels, sign_in_words
from streamocr.stages.ocr.unreadable import foreign_areas, is_unreadable
from support import page, write

ONE, TWO = "\u0645\u0631\u062d\u0628\u0627", "\u0639\u0627\u0644\u0645"
ENO, OWT = ONE[::-1], TWO[::-1]


@pytest.mark.parametrize(
    ("seen", "written"),
    [
        (f"({OWT}) {ENO}", f"{ONE} ({TWO})"),
        (f"{OWT} ( {ENO}", f"{ONE} ) {TWO}"),
        (f"«{OWT}» [12.50] {ENO}", f"{ONE} [12.50] «{TWO}»"),
        (f"{OWT} Model 7 (blue) {ENO}", f"{ONE} Model 7 (blue) {TWO}"),
        (f".1231 21 {ENO}", f"{ONE} 21 1231."),
        ("plain (text)", "plain (text)"),
    ],
)
def test_arabic_is_given_as_it_was_written(seen, written):
    assert as_written(seen, logical_order(seen)) == written


@given(st.text(f"{ONE}ab12 ().,-%\u0661\u064e", max_size=30))
def test_the_order_of_writing_keeps_every_character(seen):
    assert sorted(logical_order(seen)) == list(range(len(seen)))


@pytest.mark.parametrize("text", ["Tôi s đi bn trưc ca nhà", "tình trng nhân viên", "Oλλανδικ"])
def test_the_remains_of_words_count_unless_the_alphabet_is_whole(text):
    assert sign_in_words(text, "abc") is Sign.FOREIGN
    assert sign_in_words(text, "άế") is Sign.NONE


@pytest.mark.parametrize(
    "text",
    [
        "Não, eu não sei o que é",
        "é só 5 km a pé",
        "Đakovo i Međimurje",
        "TNF-α, ΔΦ and 3 μm",
        "sinαcosβ + cosαsinβ",
        "P = εσμρAT",
        "TCRαβ and IKKαβγ complexes were sorted",
        "Eu tb não vi, vc já tá lá?",
        "Tv. do Pé, nº 5, rc, dt",
    ],
)
def test_other_languages_and_formulas_are_no_evidence(text):
    assert sign_in_words(text, "abc") <= Sign.DOUBTFUL


def drawn(text):
    return np.asarray(write(page(size=(320, 40)), (4, 2), text, 30))


def unread(pixels, places=()):
    return sign_in_pixels(lambda: pixels, 8, [1.0] * len(places), places)


def test_lettering_counts_where_no_character_accounts_for_it():
    pixels = drawn("Closed until Wednesday")
    assert unread(pixels) is Sign.FOREIGN
    assert unread(pixels, np.linspace(0, 0.6, 12).tolist()) is Sign.INSET
    assert unread(pixels, np.linspace(0, 1, 20).tolist()) is Sign.NONE


@pytest.mark.parametrize(
    "pixels",
    [
        drawn(""),
        drawn("." * 60),
        drawn("#" * 30),
        cv2.GaussianBlur(drawn("Closed until Wednesday"), (0, 0), 4),
        np.random.default_rng(0).integers(0, 255, (10, 80, 3), np.uint8).repeat(4, 0).repeat(4, 1),
        np.random.default_rng(0).integers(0, 255, (1, 80, 3), np.uint8).repeat(40, 0).repeat(4, 1),
    ],
    ids=["blank", "leader", "ornament", "blur", "texture", "barcode"],
)
def test_what_is_not_writing_is_no_evidence(pixels):
    assert unread(pixels) <= Sign.DOUBTFUL


def left_out(*signs):
    lines = [(Rect(0, 60 * at, 120, 60 * at + 20).quad, sign) for at, sign in enumerate(signs)]
    areas = foreign_areas(lines)
    return [at for at, line in enumerate(lines) if is_unreadable(*line, areas)]


def test_weak_signs_count_only_near_a_strong_one_or_where_they_prevail():
    none, doubtful, garbled, _, foreign = Sign
    assert left_out(doubtful, none, doubtful, foreign, none) == [2, 3]
    assert left_out(garbled, doubtful) == []  # a logo
    assert left_out(garbled, garbled, *[none] * 6) == []  # signatures
    assert left_out(garbled, garbled, doubtful, none) == [0, 1, 2]
