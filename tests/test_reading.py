"""From a picture to its lines: sizes, turns, order and words."""

import numpy as np
import pytest
from PIL import Image, ImageFont

from pipeline import Pipeline
from support import page, texts, write


async def read(picture, **options):
    async with Pipeline() as ocr:
        return await ocr.read(picture, **options)


@pytest.mark.parametrize("degrees", [90, 180, 270])
async def test_a_turned_page_is_read_the_right_way_up(degrees):
    lines = ["The parcel left our depot on Monday", "and should reach you by Friday", "906"]
    assert texts(await read(page(*lines).rotate(degrees, expand=True))) == lines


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
