"""Searchable PDF, judged by Poppler, and one file for each input, through every way out."""

import io
import json
import re
import resource
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pikepdf
import pypdfium2 as pdfium
import pytest
from PIL import Image, ImageOps
from reportlab.lib.utils import ImageReader

from pdfs import PIXELS, drawn, needs_poppler, poppler_picture, poppler_text, put
from serving import serving
from streamocr import Frame, Line, from_json
from streamocr.pipeline.sinks.pdf.searchable import PdfFile
from streamocr.pipeline.sources.inputs import single
from support import DATA, SAMPLES, book, encoded, page, records, streamocr

pytestmark = needs_poppler


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(*sources_and_frames):
    with closing(PdfFile(Path("out.pdf"), overwrite=True)) as file:
        for content, frames in sources_and_frames:
            source = single(content)
            for frame in frames:
                file.write(source, frame)
    with pikepdf.open("out.pdf") as pdf:
        assert pdf.check_pdf_syntax() == []
    return "out.pdf"


def word_boxes(path):
    found = re.findall(
        r'xMin="(.*)" yMin="(.*)" xMax="(.*)" yMax="(.*)">(.*)<', poppler_text(path, "-bbox")
    )
    return {word: np.array(sides, float) * PIXELS for *sides, word in found}


def test_any_script_can_be_found_and_selected():
    lines = ["Will it (all) fit?", "合同编号2027号", "Договор \U00020bb7", "مرحبا بالعالم"]
    boxes = [((20, y), (320, y), (320, y + 30), (20, y + 30)) for y in range(10, 200, 50)]
    frame = Frame("a", 0, None, 560, 200, tuple(map(Line, lines, [1] * 4, boxes)))
    path = saved((encoded(page()), [frame]))
    assert (
        re.sub("[\u202a-\u202c]", "", poppler_text(path, "-nopgbrk")).split()
        == " ".join(lines).split()
    )
    assert np.allclose(word_boxes(path)[lines[1]], (20, 60, 320, 90), atol=1)
    with pdfium.PdfDocument(path) as document:  # the engine of Chrome's viewer
        assert document[0].get_textpage().search("编号2027").get_next()
    assert poppler_picture(path).min() == 255


@pytest.mark.parametrize("degrees", [1.5, 4, 20, 88, 181])
def test_the_words_of_a_slanting_line_stay_whole(degrees):
    text, turn = "The internationalisation of 西北黄土高原区侵蚀沟道 offices", np.radians(degrees)
    turned = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
    box = np.round([(-400, -18), (400, -18), (400, 18), (-400, 18)] @ turned + 500).tolist()
    frame = Frame("a", 0, None, 1000, 1000, (Line(text, 1, box),))
    path = saved((encoded(page(size=(1000, 1000))), [frame]))
    assert sorted(poppler_text(path).split()) == sorted(text.split())


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_jpeg_goes_in_untouched_and_upright(orientation):
    (exif := Image.Exif())[0x0112] = orientation
    data = encoded(page("Corner"), "JPEG", exif=exif)
    shown = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    path = saved((data, [Frame("a", 0, None, *shown.size, ())]))
    assert data in Path(path).read_bytes()
    drawn_again = Image.fromarray(poppler_picture(path)).resize(shown.size)
    ink = [
        np.argwhere(np.asarray(it.convert("L")) < 128).mean(axis=0) for it in (shown, drawn_again)
    ]
    assert np.allclose(*ink, atol=2)


@pytest.mark.parametrize(("mode", "ink"), [("1", 0), ("L", 60), ("RGB", "navy")])
def test_other_pictures_lose_no_pixel(mode, ink):
    image = page("Exact", size=(333, 101), mode=mode, ink=ink)
    path = saved((encoded(image, dpi=(300, 300)), [Frame("a", 0, None, *image.size, ())]))
    with pikepdf.open(path) as pdf:
        picture = pikepdf.PdfImage(pdf.pages[0].Resources.XObject.Picture).as_pil_image()
        assert float(pdf.pages[0].MediaBox[2]) == pytest.approx(333 / 300 * 72, abs=0.1)
    assert (picture.mode, picture.tobytes()) == (mode, image.tobytes())


async def test_a_page_keeps_its_look_and_has_each_word_once():
    def draw(canvas):
        put(canvas, 260, "Printed words")
        canvas.drawImage(ImageReader(page("Pictured total 44")), 25, 100, 280, 100)
        put(canvas, 172, "Stale total 99", mode=3)
        canvas.acroForm.textfield(value="Typed", x=40, y=40, width=150, height=24)
        canvas.bookmarkPage("top")
        canvas.addOutlineEntry("Top", "top")
        canvas.scale(2, 3)  # which is left in force

    with pikepdf.open(io.BytesIO(drawn(draw))) as pdf:
        pdf.pages[0].Rotate, pdf.pages[0].CropBox = 90, [10, 20, 390, 290]
        pdf.save("in.pdf")
    before = poppler_picture("in.pdf")
    for own_text in (True, False):  # the second time, it reads its own output
        frames = await records("in.pdf", {"pdf": {"own_text": own_text}}, words=True)
        path = saved((Path("in.pdf"), frames))
        assert (
            " ".join(sorted(poppler_text(path).split())) == "44 Pictured Printed Typed total words"
        )
        assert np.array_equal(poppler_picture(path), before)
        with pdfium.PdfDocument(path) as document:
            assert [it.get_title() for it in document.get_toc()] == ["Top"]
        shutil.move(path, "in.pdf")
    (total,) = (it for line in frames[0].lines for it in line.words if it.text == "total")
    corners = np.ravel([np.min(total.box, axis=0), np.max(total.box, axis=0)])
    assert np.allclose(
        word_boxes("in.pdf")["total"] - np.array([20, 10] * 2) * PIXELS, corners, atol=10
    )


def test_run_and_export_write_every_input_and_say_which_is_gone():
    Path("in").mkdir()
    page("Alpha").save("in/a.png")
    page("Bravo").save("in/a.jpg")
    Path("in/book.pdf").write_bytes(book("PDF", 3, resolution=200))
    Path("in/notes.txt").write_text("a stray")
    shutil.copy(SAMPLES / "train.mp4", "in")
    outputs = ["-o", "s.db", "-o", "out/{stem}.md", "-o", "out/{stem}.ass"]
    done = streamocr("run", "in", "--pages=1,3", "--end=2", *outputs)
    assert (done.returncode, "in/a.png goes to out/a~2.md" in done.stderr) == (0, True)
    written = {path.name: path.read_text() for path in Path("out").iterdir()}
    assert sorted(written) == ["a.md", "a~2.md", "book.md", "train.ass", "train.md"]
    assert ("Bravo" in written["a.md"], "Alpha" in written["a~2.md"]) == (True, True)
    streamocr("export", "s.db", "-o", "again/{stem}.md", "-o", "again/{stem}.ass")
    assert {path.name: path.read_text() for path in Path("again").iterdir()} == written

    refused = streamocr("export", "s.db", "-o", "in/{stem}.pdf", "--overwrite")
    assert (refused.returncode, "both an input and an output" in refused.stderr) == (2, True)
    refused = streamocr("export", "s.db", "--source", "in/a.png", "-o", "a.srt")
    assert (refused.returncode, "is for video" in refused.stderr) == (2, True)
    assert not Path("a.srt").exists()

    Path("in/a.jpg").unlink()
    page("Other").save("in/a.png")
    done = streamocr("export", "s.db", "-o", "all.pdf")
    assert done.returncode == 1
    assert re.search("a.jpg.*is gone.*a.png.*has changed.*train.mp4.*video", done.stderr, re.S)
    assert poppler_text("all.pdf").split() == ["Page", "1", "Page", "3"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["in", "-o", "in/{stem}.pdf", "--overwrite"], "both an input and an output"),
        (["in/a.png", "-o", "in/{stem}.pdf"], "in/a.pdf exists"),
        (["in", "-o", "{stem}.srt"], "is for video"),
        (["in", "-o", "{stem}.db"], "one store"),
        ([SAMPLES / "train.mp4", "-o", "film.pdf"], "is for images and pages"),
    ],
)
def test_what_cannot_be_written_is_refused_first(arguments, said):
    Path("in").mkdir()
    page("Alpha").save("in/a.png")
    Path("in/a.pdf").write_bytes(before := book("PDF", 1))
    done = streamocr("run", *arguments)
    assert (done.returncode, said in done.stderr) == (2, True)
    assert Path("in/a.pdf").read_bytes() == before


@pytest.mark.parametrize("name", ["out.jsonl", "out.pdf"])
def test_a_full_disk_leaves_whole_records_and_names_the_file(name):
    Path("in.pdf").write_bytes(drawn(*[lambda canvas: put(canvas, 200, "Some words")] * 40))
    limit = (resource.RLIMIT_FSIZE, (3000, 3000))
    done = streamocr("run", "in.pdf", "-o", name, preexec_fn=lambda: resource.setrlimit(*limit))
    assert (done.returncode, f"{name} cannot be written" in done.stderr) == (2, True), done.stderr
    assert {path.name for path in Path().iterdir()} == {"in.pdf", name} - {"out.pdf"}
    if name == "out.jsonl":
        lines = Path(name).read_text().splitlines(keepends=True)
        assert [json.loads(line)["index"] for line in lines] == list(range(len(lines)))
        assert lines[-1].endswith("}\n")


def test_a_released_store_exports_in_every_format():
    shutil.copy(DATA / "store-1.db", "old.db")
    outputs = [f"-oout/{{stem}}.{it}" for it in ("txt", "md", "csv", "jsonl", "srt", "vtt", "ass")]
    assert streamocr("export", "old.db", *outputs).returncode == 0
    for path in Path("out").glob("*.jsonl"):
        stored = (from_json(line) for line in path.read_text().splitlines())
        text = " ".join(it.text for it in stored if it.type in ("frame", "span"))
        for other in Path("out").glob(f"{path.stem}.*"):
            assert all(word in other.read_text() for word in re.findall(r"\w+", text)), other
    assert {path.suffix for path in Path("out").iterdir()} >= {".md", ".ass"}


def test_the_service_gives_the_new_formats_or_says_why_not(tmp_path):
    with serving(tmp_path / "data", keep_uploads=True) as service:
        job = service.ended(service.submit(encoded(page("Alpha *1*"))))
        route = f"/v1/jobs/{job['id']}/records"
        Path("got.pdf").write_bytes(service.get(route, params={"format": "pdf"}).content)
        assert poppler_text("got.pdf").split() == ["Alpha", "*1*"]
        assert "Alpha \\*1\\*" in service.get(route, params={"format": "md"}).text
        assert service.get(route, params={"format": "srt"}).status_code == 422
        next((tmp_path / "data/uploads").glob("*.upload")).unlink()
        gone = service.get(route, params={"format": "pdf"})
        assert (gone.status_code, "keep_uploads" in gone.json()["detail"]) == (410, True)
