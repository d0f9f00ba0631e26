"""Images and PDFs as people really have them."""

import io
import os

import numpy as np
import pytest
from PIL import Image

from streamocr import Pipeline
from support import encoded, page, records, texts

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
        "ftp://me:secret@127.0.0.1/1",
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
