"""Reading order and blocks, from boxes that stand for a typeset page."""

import textwrap

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamocr import Frame
from streamocr.pipeline.read.cursor import Step
from streamocr.pipeline.read.page import laid_out
from streamocr.pipeline.store import jobs, records, search
from streamocr.pipeline.store.database import writing
from streamocr.stages.ocr.geometry import Rect
from streamocr.stages.ocr.layout.wording import breadth, unwrapped
from streamocr.stages.ocr.order import reading_order
from streamocr.stages.ocr.orientation import ReadLine
from streamocr.stages.ocr.recognition import Reading

STORY = (
    "The ferry left the north pier at six and reached the island before the rain began, so the "
    "crew had time to unload the mail and the flour while the quay was still dry and the tide low."
)


def line(x, y, text, size=20):
    box = Rect(x, y, x + breadth(text) * size // 2, y + size)
    return ReadLine(box.quad, Reading(text, (1.0,) * len(text.replace(" ", ""))))


def prose(x, y, name, letters=34, repeats=1):
    wrapped = textwrap.wrap(f"{name} " + " ".join([STORY] * repeats), letters)
    return [line(x, y + 24 * row, text) for row, text in enumerate(wrapped)]


def table(y, lefts, rows, pitch=24):
    return [
        line(x, y + pitch * number, text)
        for number, row in enumerate(rows)
        for x, text in zip(lefts, row, strict=True)
        if text
    ]


def blocks(found, rules=()):
    """Checks that `found` is the reading order, whatever order the lines are given in."""
    lines, made = laid_out(found[::-1], rules=rules)
    assert [it.text for it in lines] == [it.reading.text for it in found]
    return made


def kinds(found, rules=()):
    return [block.kind for block in blocks(found, rules)]


def warped(found, corners):
    frame = Rect.around(np.vstack([it.quad for it in found])).grown(20, 20)
    moved = np.float32(corners) * (frame.width, frame.height) + 50
    plane = cv2.getPerspectiveTransform(frame.quad, np.float32(moved))
    return [it._replace(quad=cv2.perspectiveTransform(it.quad[None], plane)[0]) for it in found]


VIEWS = {
    "flat": [(0, 0), (1, 0), (1, 1), (0, 1)],
    "from the side": [(0, 0.12), (1, 0), (1, 1), (0, 0.88)],
    "from below": [(0.1, 0), (0.9, 0), (1, 1), (0, 1)],
    "upside down": [(1, 1), (0, 1), (0, 0), (1, 0)],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_columns_of_unequal_length_under_a_title(view):
    columns = [prose(370 * at, 80, f"Part{at}", repeats=it) for at, it in enumerate((3, 1, 2))]
    found = [line(300, 0, "News from the harbour", 40), *columns[0], *columns[1], *columns[2]]
    assert kinds(warped(found, view)) == ["heading", "paragraph", "paragraph", "paragraph"]


def test_an_article_over_two_columns_beside_a_long_column():
    first = [*prose(0, 0, "One"), *prose(370, 0, "Two")]
    second = [line(0, 190, "A headline over two columns only", 36)]
    second += [*prose(0, 240, "Three"), *prose(370, 240, "Four")]
    assert kinds([*first, *second, *prose(740, 0, "Five", repeats=3)]).count("heading") == 1


def test_a_short_heading_parts_two_sets_of_columns():
    first = [*prose(0, 0, "One"), *prose(370, 0, "Two")]
    second = [line(0, 190, "Sport", 32), *prose(0, 235, "Three"), *prose(370, 235, "Four")]
    assert kinds([*first, *second])[2] == "heading"


def test_a_header_and_a_footer_are_not_part_of_the_columns():
    header, footer = (table(y, (0, 640), [("Harbour News", "page 7")]) for y in (0, 300))
    assert len(blocks([*header, *prose(0, 70, "One"), *prose(370, 70, "Two"), *footer])) == 4


def test_a_table_in_one_column_keeps_its_rows_and_its_place():
    rows = [("Ferry", "06:00", "4.50"), ("Barge", "", "2.10"), ("Launch", "09:15", "7.00")]
    right = [*table(7, (370, 500, 620), rows), *prose(370, 110, "Two")]
    _, found, _ = blocks([*prose(0, 0, "One", repeats=2), *right])
    assert (found.rows, found.text.split("\n")[1]) == (tuple(rows), "Barge\t\t2.10")


def test_questions_are_read_by_their_numbers_and_answers_across():
    def questions(x, numbers):
        rows = [row for n in numbers for row in ((f"{n}. Add {n} and 4", ""), ("A. 5", "B. 8"))]
        return table(0, (x, x + 190), rows, pitch=40)

    blocks([*questions(0, (1, 2, 3)), *questions(420, (4, 5, 6))])


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_receipt_keeps_each_price_with_its_item(view):
    items = ["Rye bread", "Tea", "Brown rice", "Soap", "Red onions", "Eggs", "Butter", "TOTAL"]
    rows = tuple((item, f"{at + 1}.25") for at, item in enumerate(items))
    (found,) = blocks(warped(table(0, (0, 400), rows, pitch=28), view))
    assert found.rows == rows


@pytest.mark.parametrize("case", [str.capitalize, str.lower])
def test_long_cells_without_rules_are_read_by_rows(case):
    notes = ["Sails daily unless the wind is high", "Carries freight", "Hired by the hour in May"]
    rows = tuple((f"Boat {'x' * at}", case(note)) for at, note in enumerate(notes * 2, 1))
    (found,) = blocks(table(0, (0, 200), rows))
    assert found.rows == rows


def test_cells_that_wrap_on_both_sides_are_read_by_rows():
    found = []
    for row, (left, right) in enumerate([(2, 4), (3, 2), (2, 3)]):
        found += prose(0, 120 * row, f"Left{row}")[:left] + prose(400, 120 * row, "Right")[:right]
    (made,) = blocks(found)
    assert [row[0][:5] for row in made.rows] == ["Left0", "Left1", "Left2"]


def test_a_ruled_table_has_its_merged_wrapped_and_empty_cells():
    rules = [Rect(0, y, 600, y) for y in (0, 40, 110, 150)]
    rules += [Rect(x, 40 * (x == 400), x, 150) for x in (0, 200, 400, 600)]
    found = [line(10, 10, "Boat"), line(380, 10, "Fares"), line(10, 50, "North pier pas-")]
    found += [line(10, 74, "senger ferry"), line(410, 62, "4.50"), line(210, 120, "2.10")]
    (made,) = blocks(found, rules)
    rows = ("Boat", "Fares", ""), ("North pier passenger ferry", "", "4.50"), ("", "2.10", "")
    assert made.rows == rows


def test_rules_between_columns_make_no_table():
    rules = [Rect(-10, y, 730, y) for y in (-10, 500)]
    rules += [Rect(x, -10, x, 500) for x in (-10, 355, 730)]
    found = [*prose(0, 0, "One", repeats=3), *prose(370, 0, "Two", repeats=3)]
    assert kinds(found, rules) == ["paragraph", "paragraph"]


def test_a_paragraph_goes_on_in_the_next_column_and_an_initial_joins_its_word():
    wrapped = textwrap.wrap(STORY[1:], 34)
    found = [line(0, 0, "T", 68)]
    found += [line(38 + 400 * (at // 3), 24 * (at % 3), it) for at, it in enumerate(wrapped)]
    assert [block.text for block in blocks(found)] == [STORY]


def test_items_of_a_list_are_paragraphs_of_their_own():
    items = ["• Bring a coat and a flask of tea", "• Leave the dog at home with Anna", "• Be early"]
    found = [line(0, 24 * at, text) for at, text in enumerate(items)]
    assert [block.text for block in blocks(found)] == items


def test_hebrew_columns_are_read_from_the_right():
    texts = [f"{'שלום עולם ' * 3}{letter}" for letter in "אבגדהוזח"]
    blocks([line(400 * (at < 4), 24 * (at % 4), text) for at, text in enumerate(texts)])


@pytest.mark.parametrize(
    ("lines", "whole"),
    [
        (["said sim-", "ply so"], "said simply so"),
        (["a four-year-", "old"], "a four-year-old"),
        (["anti-", "Stokes"], "anti-Stokes"),
        (["DEPART-", "MENT"], "DEPARTMENT"),
        (["pages 12-", "15 -", "or so"], "pages 12-15 - or so"),
        (["明年的工", "作计划"], "明年的工作计划"),
    ],
)
def test_wrapped_lines_are_joined(lines, whole):
    assert unwrapped(lines) == whole


def test_boxes_without_text_are_ordered_by_rows():
    quads = [line(x, y, "some words").quad for x, y in ((0, 30), (130, 2), (0, 0))]
    assert reading_order(quads) == [2, 1, 0]


points = st.integers(0, 400)
texts = st.sampled_from(["1.", "•", "A", "4.50", "and so the tide came in", "Word-", "工作"])


@given(
    st.lists(st.tuples(points, points, points, st.integers(0, 40), texts), max_size=25),
    st.lists(st.tuples(points, points, points, st.booleans()), max_size=10),
)
def test_every_line_is_in_exactly_one_block(boxes, strokes):
    found = [
        line(0, 0, text)._replace(quad=Rect(x, y, x + w, y + h).quad) for x, y, w, h, text in boxes
    ]
    rules = [Rect(x, y, x + n * across, y + n * (not across)) for x, y, n, across in strokes]
    lines, made = laid_out(found, rules=rules)
    assert sorted(it.text for it in lines) == sorted(text for *_, text in boxes)
    assert [at for block in made for at in block.lines] == list(range(len(lines)))
    for block in made:
        assert (block.kind == "table") == (len({len(row) for row in block.rows or ()}) == 1)


@pytest.mark.parametrize("query", ["passenger", "well-known", "工作"])
def test_a_search_finds_a_word_that_was_split_over_two_lines(tmp_path, query):
    pairs = {
        "passenger": ["The boat can carry one more pas-", "senger on a calm day"],
        "well-known": ["The crossing is short and well-", "known to all of them"],
        "工作": ["今天上午开会讨论明年的工", "作计划"],
    }
    found = [
        line(0, 100 * at + 24 * row, text)
        for at, pair in enumerate(pairs.values())
        for row, text in enumerate(pair)
    ]
    lines, made = laid_out(found)
    with writing(tmp_path / "store.db") as db:
        jobs.start(db, job := jobs.add(db, jobs.JobSpec("upload", "uploads", {"name": "a.png"})))
        jobs.advance(db, job, Step([Frame("a.png", 0, None, 400, 300, lines, blocks=made)]))
        assert [hit.text.split("\n") for hit in search.find(db, query, 9)] == [pairs[query]]
        records.remove(db, db.execute("SELECT number FROM jobs").fetchone()[0])
        db.execute("CREATE VIRTUAL TABLE temp.terms USING fts5vocab(main, trigrams, row)")
        assert not db.execute("SELECT * FROM temp.terms").fetchall()
