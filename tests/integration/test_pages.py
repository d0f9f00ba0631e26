"""What the detector misses or runs together on a page, and the rules of its tables."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from streamocr import Pipeline
from streamocr.stages.ocr.geometry import Rect
from streamocr.stages.ocr.orientation import ReadLine
from streamocr.stages.ocr.recognition import Reading
from streamocr.stages.ocr.sheet import Sheet
from streamocr.stages.ocr.underscores import with_underscores
from support import page, texts, write

WORDS = (
    "he ferry left the north pier at six and reached the island before the rain began so the crew "
    "had time to unload the mail and the flour while the quay was still dry and the tide was out "
)


async def read(picture, **options):
    async with Pipeline() as ocr:
        return await ocr.read(picture, **options)


def justified(image, words, left, right, baseline):
    """Sets as many of `words` as fit, and takes them off the list."""
    font, taken = ImageFont.load_default(22), []
    while font.getlength(" ".join([*taken, words[0]])) < right - left:
        taken.append(words.pop(0))
    space = (right - left - sum(map(font.getlength, taken))) / (len(taken) - 1)
    for word in taken:
        write(image, (left, baseline), word, 22, anchor="ls")
        left += font.getlength(word) + space
    return " ".join(taken)


async def test_columns_with_a_narrow_gutter_and_a_large_initial():
    image, words = Image.new("L", (900, 320), 255), (WORDS * 5).split()
    write(image, (30, 104), "T", 98, anchor="ls")
    lines = [
        justified(image, words, left + 64 * (left == 30 and row < 3), left + 410, 50 + 27 * row)
        for left in (30, 458)
        for row in range(9)
    ]
    frame = await read(image)
    assert [block.text for block in frame.blocks] == ["T" + " ".join(lines)]


CONTENTS = (("Preface", "3"), ("Tides", "1"), ("Knots and lines", "7"), ("Weather", "4"))
CONTENTS += (("Index", "41"), ("Notes", "58"))


def contents():
    image, font = Image.new("L", (1100, 400), 255), ImageFont.load_default(24)
    for row, (title, number) in enumerate(CONTENTS):
        y, start = 60 + 44 * row, 66 + font.getlength(title)
        dot = (". ", ".")[row % 2]
        dots = dot * int((1000 - start) / font.getlength(dot))
        write(write(image, (60, y), title, 24), (start, y), dots, 24)
        write(image, (1040, y), number, 24, anchor="ra")
    return image


async def test_a_contents_page_has_its_titles_and_lone_digits_but_no_leaders():
    (block,) = (await read(contents())).blocks
    assert block.rows == CONTENTS


async def test_a_sign_after_a_leader_stays_with_its_number():
    rows = [("Refund", "-12.00"), ("Fee", ".50"), ("Change", "-7.50"), ("Total", "101.00")]
    image = page(*(f"{name} {'.' * 30} {amount}" for name, amount in rows), size=(700, 260))
    assert texts(await read(image)) == [cell for row in rows for cell in row]


@pytest.mark.parametrize("option", [{"roi": [(0, 0, 0.5, 1)]}, {"ignore": [(0.5, 0, 1, 1)]}])
async def test_the_second_look_keeps_to_the_regions(option):
    assert texts(await read(contents(), **option)) == [title for title, _ in CONTENTS]


@pytest.mark.parametrize("degrees", [0, 4])
async def test_a_ruled_table_is_read_cell_by_cell(degrees):
    rows = [["Boat", "Crew", "Notes"], ["Ferry", "1", "Sails at six\nfrom the pier"]]
    rows += [["Barge", "", "Freight only"], ["Launch", "7", ""]]
    image = Image.new("L", (720, 420), 255)
    for y, row in zip(range(60, 360, 75), rows, strict=True):
        for x, text in zip(range(60, 660, 200), row, strict=True):
            ImageDraw.Draw(image).rectangle((x, y, x + 200, y + 75), outline=0)
            write(image, (x + 14, y + 10), text, 22)
    (block,) = (await read(image.rotate(degrees, Image.BICUBIC, fillcolor=255))).blocks
    assert block.rows == tuple(tuple(it.replace("\n", " ") for it in row) for row in rows)


def test_a_stroke_as_long_as_two_letters_is_two_underscores():
    picture = np.full((60, 200, 3), 255, np.uint8)
    picture[22:36, 40:80] = picture[22:36, 120:160] = 0  # two words of four letters
    picture[38:40, 20:40] = picture[38:40, 110:120] = 0
    quad = Rect(0, 18, 200, 42).quad
    places = np.array([30, 45, 55, 65, 75, 115, 125, 135, 145, 155]) / 200
    line = ReadLine(quad, Reading("_name _main", (1.0,) * 10, tuple(places)))
    (found,) = with_underscores(Sheet.of(picture, [quad]), [line])
    assert (found.reading.text, len(found.reading.places)) == ("__name _main", 11)


async def test_small_code_keeps_its_underscores():
    code = ["def __init__(self):", "self._items = []", "self.max_size = 10", "print(__name__)"]
    image = Image.new("L", (420, 160), 30)
    for row, text in enumerate(code):
        write(image, (20, 20 + 28 * row), text, 16, fill=210)
    found = "".join(texts(await read(image)))
    assert found.replace(" ", "") == "".join(code).replace(" ", "")
