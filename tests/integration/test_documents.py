"""Files of several pages, and odd paths, through the models."""

import io
import os

import numpy as np
import pypdfium2 as pdfium
import pytest
from PIL import Image

from gated import until
from streamocr import ConfigError, InputError, Pipeline
from streamocr.pipeline.sources.inputs import expand
from support import book, encoded, page, records

PAGE = page("Order 1961 has shipped", "Total 44")
GREY = np.array(PAGE.convert("L"))
SIDEWAYS = PAGE.transpose(Image.Transpose.ROTATE_90)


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


async def test_progress_and_pictures():
    data = book("TIFF", 5)
    async with Pipeline(in_flight=2) as ocr, ocr.stream(data, name="book", pictures=True) as stream:
        await until(lambda: [each.done for each in stream.progress.values()] == [2])
        assert (stream.progress["book"].total, stream.progress["book"].unit) == (5, "pages")
        assert [frame.picture.shape async for frame in stream] == [(96, 560, 3)] * 5
        assert stream.progress == {}


async def test_paths_are_taken_as_they_are_typed(tmp_path):
    folder = tmp_path / "[2024] счета"
    folder.mkdir()
    names = [os.fsdecode(b"caf\xe9.png"), "http:a.png", "new\nline.png"]
    for name in names:
        PAGE.save(folder / name)
    assert [source.content.name for source in expand(f"{folder}/*.png")] == names
    found = await records([folder / names[0], "a\0/*", "x" * 5000])
    assert [getattr(record, "code", "") for record in found] == ["", "not_found", "not_found"]
