"""Images and PDFs as people really have them."""

import io
import os

import numpy as np
import pytest
from PIL import Image, ImageFont

from pipeline import Pipeline
from support import encoded, page, records, texts, write

LINES = ["Order 1961 has shipped", "Total 44"]


async def read(picture):
    async with Pipeline() as ocr:
        return await ocr.read(picture)


async def test_all_exif_orientations_read_upright():
    turn = Image.Transpose
    stored = {2: turn.FLIP_LEFT_RIGHT, 3: turn.ROTATE_180, 4: turn.FLIP_TOP_BOTTOM}
    stored |= {5: turn.TRANSPOSE, 6: turn.ROTATE_90, 7: turn.TRANSVERSE, 8: turn.ROTATE_270}
    files = [encoded(page(*LINES))]
    for tag, transposition in stored.items():
        exif = Image.Exif()
        exif[0x0112] = tag
        files.append(encoded(page(*LINES).transpose(transposition), exif=exif))
    frames = await records(files)
    assert texts(frames[0]) == LINES
    assert frames == frames[:1] * 8


FORMS = {
    "white on clear": lambda: encoded(
        page(*LINES, mode="RGBA", paper=(255, 255, 255, 0), ink="white")
    ),
    "black on clear": lambda: encoded(page(*LINES, mode="RGBA", paper=(0, 0, 0, 0))),
    "grey and alpha": lambda: encoded(page(*LINES, mode="LA", paper=(0, 0))),
    "palette": lambda: encoded(page(*LINES).quantize(16)),
    "one bit": lambda: encoded(page(*LINES).convert("1", dither=None)),
    "16 bits": lambda: encoded(
        Image.fromarray(np.array(page(*LINES, mode="L"), np.uint16) * 16 + 300)
    ),
    "cmyk": lambda: encoded(page(*LINES).convert("CMYK"), "JPEG"),
    "fax": lambda: encoded(page(*LINES).resize((1120, 200)), "TIFF", dpi=(204, 98)),
} | {
    kind: lambda kind=kind: encoded(page(*LINES), kind)
    for kind in ("WEBP", "AVIF", "HEIF", "BMP", "GIF")
}


@pytest.mark.parametrize("form", FORMS)
async def test_formats_are_known_by_content(form):
    assert texts(await read(FORMS[form]())) == LINES


@pytest.mark.parametrize("kind", ["TIFF", "PDF"])
async def test_one_frame_a_page(kind):
    first, *rest = (page(f"Page number {n}") for n in (1, 2, 3))
    frames = await records(encoded(first, kind, save_all=True, append_images=rest, resolution=150))
    assert [(f.index, f.text) for f in frames] == [(n, f"Page number {n + 1}") for n in range(3)]


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
async def test_a_truncated_tiff_keeps_its_good_pages():
    whole = encoded(
        page("First page"),
        "TIFF",
        save_all=True,
        append_images=[page("Lost")] * 2,
        compression="tiff_lzw",
    )
    first, *_, last = await records(whole[: len(whole) // 2])
    assert (first.text, last.type) == ("First page", "error")


async def test_an_encrypted_pdf_says_so():
    lock = b"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O(%s)/U(%s)>>/Root" % (b"o" * 32, b"u" * 32)
    (error,) = await records(encoded(page("Secret"), "PDF").replace(b"/Root", lock))
    assert error.code == "encrypted"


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


async def test_a_folder_is_read_in_natural_order_and_strays_are_counted(tmp_path):
    names = ["a [1] 100%: é.JPG", "no suffix", "page2.png", "page10.png", "sub/wrong.mp4"]
    (tmp_path / "sub").mkdir()
    for name in [*names, ".hidden.png"]:
        (tmp_path / name).write_bytes(encoded(page("text")))
    (tmp_path / "notes.txt").write_text("some notes\n" * 500)
    (tmp_path / "car.txt").write_text("BMW service is due")
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    async with Pipeline() as ocr, ocr.stream(tmp_path) as stream:
        assert [frame.source async for frame in stream] == [str(tmp_path / name) for name in names]
        assert stream.skipped == 4
    assert len(await records([tmp_path / names[0], f"{tmp_path}/page*.png"])) == 3


async def test_bad_files_name_their_cause():
    png, huge = encoded(page(*LINES)), io.BytesIO()
    Image.new("1", (20_000, 20_000)).save(huge, "PNG")
    bad = [
        b"",
        png[: len(png) // 2],
        huge.getvalue(),
        b"%PDF-1.7 and no more",
        "rtsp://me:secret@gate/1",
    ]
    found = await records(bad)
    assert [error.code for error in found] == [
        "unsupported",
        "unreadable",
        "too_large",
        "unreadable",
        "unsupported",
    ]
    for error, cause in zip(found, ["empty", "truncated", "limit", "damaged", "URL"], strict=True):
        assert cause in error.message
    assert "secret" not in found[-1].source
