"""From a picture to its lines: sizes, turns, order and words."""

import numpy as np
import pytest
from PIL import Image, ImageFont

from streamocr import Pipeline
from streamocr.stages.ocr.geometry import Rect
from support import DATA, page, records, texts, write

PROSE = [f"Parcel {1000 + 37 * n} left our little depot on Monday at 11:{20 + n}" for n in range(8)]


async def read(picture, **options):
    async with Pipeline() as ocr:
        return await ocr.read(picture, **options)


@pytest.mark.parametrize("degrees", [90, 180, 270])
async def test_a_turned_page_is_read_the_right_way_up(degrees):
    lines = ["The parcel left our depot on Monday", "and should reach you by Friday", "906"]
    assert texts(await read(page(*lines).rotate(degrees, expand=True))) == lines


async def test_a_dense_page_reads_the_same_any_way_up():
    dense = page(*PROSE, size=(820, 460))
    async with Pipeline() as ocr:
        for degrees in (0, 90, 180, 270):
            assert texts(await ocr.read(dense.rotate(degrees, expand=True))) == PROSE


async def test_narrow_print_is_read_whole():
    assert texts(await read(page(*PROSE, size=(820, 460)).resize((500, 460)))) == PROSE


async def test_one_upside_down_line_among_upright_ones():
    image = page("Invoice 1961", "", "Total 44")
    image.paste(page("Received with thanks").crop((0, 25, 560, 70)).rotate(180), (0, 75))
    frame = await read(image)
    assert texts(frame) == ["Invoice 1961", "Received with thanks", "Total 44"]
    assert [line.box[0][0] < line.box[1][0] for line in frame.lines] == [True, False, True]


async def test_vertical_chinese_is_read_downwards_from_the_right():
    frame = await read(DATA / "vertical.png", words=True)
    assert texts(frame) == ["今天上午开会讨论", "明年的工作计划", "请大家准时参加"]
    for column, line in enumerate(frame.lines):
        assert [word.text for word in line.words] == list(line.text)
        middles = [(196 - 70 * column, 45 + 36 * row) for row in range(len(line.text))]
        assert np.allclose([np.mean(word.box, axis=0) for word in line.words], middles, atol=10)


@pytest.mark.parametrize(("degrees", "repeats"), [(0, 1), (90, 1), (180, 1), (0, 9)])
async def test_word_boxes_hold_their_own_ink(degrees, repeats):
    words = ["Order", "1961", "was", "shipped,", "I", "think"] * repeats
    font, size = ImageFont.load_default(28), (420 * repeats + 40, 160)
    image, inks = write(Image.new("L", size, 255), (30, 60), " ".join(words)), []
    for at, word in enumerate(words):
        left = 30 + font.getlength(" ".join([*words[:at], ""]))
        alone = write(Image.new("L", size), (left, 60), word, fill=255)
        inks.append(Rect(*alone.rotate(degrees, expand=True).getbbox()))
    (line,) = (await read(image.rotate(degrees, expand=True), words=True)).lines
    assert [word.text for word in line.words] == words
    for word, ink in zip(line.words, inks, strict=True):
        box = Rect.around(word.box)
        assert ink.share_in(box) > 0.85
        assert all(other.share_in(box) < 0.15 for other in inks if other != ink)


async def test_a_600_dpi_a3_scan_gives_every_line_once():
    image = Image.new("L", (7016, 9921), 255)
    for row, line in enumerate(PROSE):
        write(image, (300 + 560 * row, 300 + 1250 * row), line, 83)
    assert texts(await read(image)) == PROSE


async def test_too_many_lines_fail_that_picture_alone(monkeypatch):
    monkeypatch.setattr("streamocr.pipeline.read.picture.MOST_LINES", 2)
    crowded, usual = await records([page("One", "Two", "Three"), page("One", "Two")])
    assert (crowded.code, texts(usual)) == ("too_large", ["One", "Two"])


async def test_blank_paper_never_reaches_the_detector():
    async with Pipeline() as ocr:
        assert (await ocr.read(Image.new("RGB", (2000, 3000), "ivory"))).lines == ()
        assert not ocr.stats().scopes["detector"].gears


async def test_a_long_screenshot_gives_every_line_once():
    image, lines = Image.new("RGB", (600, 6000), "white"), [f"Row {n * 37}" for n in range(61)]
    for row, line in enumerate(lines):
        write(image, (40, 20 + 97 * row), line, 22)
    assert texts(await read(image)) == lines


async def test_small_print_on_a_large_picture():
    image, lines = Image.new("RGB", (3000, 2000), "white"), [f"Small print {n}" for n in range(8)]
    for row, line in enumerate(lines):
        write(image, (1400, 700 + 40 * row), line, 14)
    assert texts(await read(image)) == lines


async def test_a_line_wider_than_the_widest_gear_is_read_whole():
    line = " ".join(f"word{n} between" for n in range(2, 16))
    assert texts(await read(write(Image.new("RGB", (3000, 200), "white"), (20, 80), line))) == [
        line
    ]


@pytest.mark.parametrize("digit", "174")
async def test_a_tall_lone_digit_is_read_upright(digit):
    assert texts(await read(write(page(), (250, 70), digit, 48))) == [digit]


async def test_a_tightly_cropped_line():
    image = page("Serial number 4471")
    left, top, right, bottom = ImageFont.load_default(28).getbbox("Serial number 4471")
    cropped = image.crop((30 + left, 30 + top, 30 + right, 30 + bottom))
    assert texts(await read(cropped)) == ["Serial number 4471"]


@pytest.mark.parametrize("size", [(1, 1), (5000, 3), (2, 3000), (300, 40), (40, 40)])
@pytest.mark.parametrize("shade", ["white", "black"])
async def test_blank_and_tiny_pictures_have_no_lines(size, shade):
    assert (await read(Image.new("RGB", size, shade))).lines == ()


async def test_columns_of_prose_and_rows_of_a_table():
    image = write(
        Image.new("RGB", (900, 420), "white"), (250, 10), "A heading over both columns", 28
    )
    left = [f"Left column sentence number {n} runs on" for n in (2, 3, 4)]
    right = [f"Right column sentence number {n} runs on" for n in (2, 3, 4)]
    for row in range(3):
        write(image, (20, 70 + 32 * row), left[row], 20)
        write(image, (470, 70 + 32 * row), right[row], 20)
    assert texts(await read(image)) == ["A heading over both columns", *left, *right]

    table = [["Apples", "12", "3.40"], ["Pears", "25", "7.75"], ["Plums", "36", "9.20"]]
    image = Image.new("RGB", (600, 200), "white")
    for row, column in np.ndindex(3, 3):
        write(image, (20 + 220 * column, 20 + 55 * row), table[row][column])
    assert texts(await read(image)) == [cell for row in table for cell in row]
