"""Image files and PDFs as programs really write them: the pixels that a viewer would show."""

import io
import struct
import zlib
from contextlib import closing

import numpy as np
import pytest
from PIL import Image, ImageCms

from streamocr import InputError
from streamocr.pipeline.sources.inputs import Source, single
from streamocr.pipeline.sources.media import Pages, survey
from support import book, encoded, page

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
