"""Image files and PDFs as programs really write them: the pixels that a viewer would show."""

import io
import os
import struct
import zlib
from contextlib import closing

import numpy as np
import pypdfium2 as pdfium
import pytest
from PIL import Image, ImageCms

from gated import until
from pipeline import ConfigError, InputError, Pipeline
from pipeline.sources.inputs import Source, expand, single
from pipeline.sources.media import Pages, survey
from support import encoded, page, records

PAGE = page("Order 1961 has shipped", "Total 44")
GREY = np.array(PAGE.convert("L"))
SIDEWAYS = PAGE.transpose(Image.Transpose.ROTATE_90)


def loaded(source):
    source = single(source)
    contents = survey(source)
    with closing(Pages(source, contents)) as pages:
        return [pages.load(index) for index in range(contents.pages)]


def looks_right(pixels):
    return pixels.shape == (*GREY.shape, 3) and np.abs(pixels.mean(axis=2) - GREY).mean() < 2.5


def turned_exif():
    exif = Image.Exif()
    exif[0x0112] = 6
    return exif


def with_chunk(chunk, checksum=None):
    png = encoded(PAGE)
    checksum = zlib.crc32(chunk) if checksum is None else checksum
    return png[:33] + struct.pack(f">I{len(chunk)}sI", len(chunk) - 4, chunk, checksum) + png[33:]


def deep(dtype, gain, corner, kind):
    shades = GREY.astype(dtype) * dtype(gain)
    shades[0, 0] = corner
    return encoded(Image.fromarray(shades), kind)


def lab():
    profiles = map(ImageCms.createProfile, ("sRGB", "LAB"))
    return encoded(ImageCms.profileToProfile(PAGE, *profiles, outputMode="LAB"), "TIFF")


def with_thumbnail():
    thumbnail = PAGE.resize((56, 20))
    thumbnail.encoderinfo = {"tiffinfo": {254: 1}}
    return encoded(PAGE, "TIFF", save_all=True, append_images=[thumbnail])


HALF_HEIGHT = PAGE.resize((560, 100))
MISTYPED_EXIF = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + struct.pack(
    "<HHIIHHI4sI", 0x112, 3, 1, 6, 0x11A, 2, 3, b"72", 0
)
FORMS = {
    **{
        f"turned {kind}": lambda kind=kind: encoded(SIDEWAYS, kind, exif=turned_exif().tobytes())
        for kind in ("JPEG", "WEBP", "AVIF", "HEIF")
    },
    "turned TIFF": lambda: encoded(SIDEWAYS, "TIFF", exif=turned_exif(), compression="tiff_lzw"),
    "exif of rubbish": lambda: encoded(PAGE, exif=b"Exif\0\0rubbish rubbish"),
    "exif with a mistyped tag": lambda: encoded(SIDEWAYS, "JPEG", exif=MISTYPED_EXIF),
    "fax": lambda: encoded(HALF_HEIGHT, "TIFF", dpi=(200, 100)),
    "superfine fax": lambda: encoded(PAGE.resize((280, 200)), "TIFF", dpi=(200, 400)),
    "turned fax": lambda: encoded(
        HALF_HEIGHT.rotate(90, expand=True), "TIFF", exif=turned_exif(), dpi=(100, 200)
    ),
    "fax without a unit": lambda: encoded(
        HALF_HEIGHT, "TIFF", resolution_unit=1, x_resolution=2, y_resolution=1
    ),
    "no resolution": lambda: encoded(PAGE, "TIFF", dpi=(0, 0)),
    "group 4": lambda: encoded(PAGE.convert("1", dither=None), "TIFF", compression="group4"),
    "a hot pixel": lambda: deep(np.uint16, 4, 65535, "PNG"),
    "not a number": lambda: deep(np.float32, 1 / 255, np.nan, "TIFF"),
    "lab": lab,
    "bigtiff": lambda: encoded(PAGE, "TIFF", big_tiff=True),
    "a thumbnail page": with_thumbnail,
    "a preview": lambda: encoded(PAGE, "MPO", save_all=True, append_images=[HALF_HEIGHT]),
    "no end marker": lambda: encoded(PAGE, "JPEG")[:-2],
    "a miswritten comment": lambda: with_chunk(b"tEXta\0b", checksum=0),
    "an editor's history": lambda: with_chunk(b"zTXtk\0\0" + zlib.compress(b"a" * 3_000_000)),
}


@pytest.mark.parametrize("form", FORMS)
def test_one_picture_as_a_viewer_shows_it(form):
    (pixels,) = loaded(FORMS[form]())
    assert looks_right(pixels)


@pytest.mark.parametrize(
    ("damaged", "cause"),
    [(encoded(PAGE, "JPEG")[:-300], "truncated"), (encoded(PAGE)[:20], "PNG file is damaged")],
    ids=["jpeg", "png"],
)
def test_what_is_really_missing_is_named(damaged, cause):
    with pytest.raises(InputError, match=cause):
        loaded(damaged)


def test_each_page_of_a_tiff_has_its_own_mode_and_resolution():
    fax = HALF_HEIGHT.copy()
    fax.encoderinfo = {"dpi": (200, 100)}
    others = [
        PAGE.convert("1", dither=None),
        fax,
        PAGE.copy(),
        PAGE.convert("CMYK"),
        PAGE.quantize(4),
    ]
    pages = loaded(encoded(PAGE.quantize(8), "TIFF", save_all=True, append_images=others))
    assert list(map(looks_right, pages)) == [True] * 6


def book(kind, count, size=(560, 96), **options):
    first, *rest = (page(f"Page {number + 1}", size=size) for number in range(count))
    return encoded(first, kind, save_all=True, append_images=rest, **options)


async def test_turned_pdf_pages_are_read_as_displayed():
    stored = [PAGE.rotate(degrees, expand=True) for degrees in (0, 90, 180, 270)]
    data, saved = (
        encoded(stored[0], "PDF", save_all=True, append_images=stored[1:], dpi=(200, 200)),
        io.BytesIO(),
    )
    with pdfium.PdfDocument(data) as document:
        for index in range(4):
            document[index].set_rotation(90 * index)
        document.save(saved)
    frames = await records(b"\xef\xbb\xbf\r\n" + saved.getvalue())
    assert [frame.text for frame in frames] == ["Order 1961 has shipped\nTotal 44"] * 4
    assert all(np.allclose(frame.lines[0].box[0], (28, 30), atol=8) for frame in frames)


@pytest.mark.parametrize("kind", ["PDF", "TIFF"])
async def test_a_range_of_pages(kind):
    data = book(kind, 6, resolution=200)
    async with Pipeline() as ocr:
        async with ocr.stream([data, page("Lone")], pages="5-, 2,1\u20132") as stream:
            found = [(frame.index, frame.text) async for frame in stream]
        assert found == [(0, "Page 1"), (1, "Page 2"), (4, "Page 5"), (5, "Page 6"), (0, "Lone")]
        assert (await ocr.read(data, pages=3)).text == "Page 3"
        with pytest.raises(InputError, match="beyond the last, which is 6"):
            await ocr.read(data, pages="7-")
        for wrong in ("0", "3-2", "1,,2", "1 2", "-", "first"):
            with pytest.raises(ConfigError, match="pages"):
                await ocr.read(data, pages=wrong)


async def test_progress_origin_and_pictures():
    source = Source("book", book("TIFF", 5))
    async with Pipeline(in_flight=2) as ocr, ocr.stream(source, pictures=True) as stream:
        await until(lambda: [each.done for each in stream.progress.values()] == [2])
        assert (stream.progress["book"].total, stream.progress["book"].unit) == (5, "pages")
        assert [frame.picture.shape async for frame in stream] == [(96, 560, 3)] * 5
        assert (stream.origin, stream.progress) == (source, {})


@pytest.mark.parametrize("kind", ["PDF", "TIFF", "WEBP"])
def test_twice_the_pages_are_twice_the_reading(kind, monkeypatch):
    class Counted(io.BytesIO):
        total = 0

        def read(self, *size):
            data = super().read(*size)
            Counted.total += len(data)
            return data

        def readinto(self, buffer):
            Counted.total += len(buffer)
            return super().readinto(buffer)

    monkeypatch.setattr(Source, "open", lambda source: Counted(source.content))
    costs = []
    for count in (40, 80):
        Counted.total = 0
        assert len(loaded(book(kind, count, (160, 64)))) == count
        costs.append(Counted.total)
    assert costs[1] < 2.6 * costs[0]


@pytest.mark.parametrize("options", [{}, {"compression": "tiff_lzw"}])
def test_every_page_of_a_long_tiff_is_its_own(tmp_path, options):
    first, *rest = (Image.new("L", (8, 8), shade) for shade in range(60))
    data = encoded(first, "TIFF", save_all=True, append_images=rest, **options)
    (path := tmp_path / "long.tif").write_bytes(data)
    for source in (data, path):
        assert [pixels[0, 0, 0] for pixels in loaded(source)] == list(range(60))
    assert path.read_bytes() == data


async def test_paths_are_taken_as_they_are_typed(tmp_path):
    folder = tmp_path / "[2024] счета"
    folder.mkdir()
    names = [os.fsdecode(b"caf\xe9.png"), "http:a.png", "new\nline.png"]
    for name in names:
        PAGE.save(folder / name)
    assert [source.content.name for source in expand(f"{folder}/*.png")] == names
    found = await records([folder / names[0], "a\0/*", "x" * 5000])
    assert [getattr(record, "code", "") for record in found] == ["", "not_found", "not_found"]
