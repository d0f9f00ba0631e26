"""A PDF's own text is used where a viewer shows it, and all else on the page is read by OCR."""

import io
import re

import numpy as np
import pikepdf
import pytest
from reportlab.lib.colors import Color
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase.pdfmetrics import stringWidth

from pdfs import PIXELS, drawn, needs_dejavu, put
from streamocr import Pipeline
from streamocr.stages.ocr.geometry import Rect
from support import page, records, texts

KEY = "Il1O0-lI10O-0OIl1"  # which no recogniser reads exactly


def keyed(canvas):
    put(canvas, 260, KEY)


async def read(data, settings=None, **options):
    (frame,) = await records(data, settings, **options)
    return frame


def edited(data, change):
    with pikepdf.open(io.BytesIO(data)) as pdf:
        change(pdf)
        pdf.save(file := io.BytesIO())
    return file.getvalue()


@needs_dejavu
async def test_any_script_is_exact():
    lines = [KEY, "Договор поставки номер семь", "Tiếng Việt có dấu"]

    def draw(canvas):
        for row, line in enumerate(lines):
            put(canvas, 260 - 40 * row, line, "DejaVu")
        put(canvas, 140, "合同编号 2027", "STSong-Light")  # not embedded, and perhaps not installed
        put(canvas, 100, "隐藏", "STSong-Light", colour="white")
        put(canvas, 60, "ספר 12 (חדש)"[::-1].translate(str.maketrans("()12", ")(21")), "DejaVu")

    frame = await read(drawn(draw))
    assert texts(frame) == [*lines, "合同编号 2027", "ספר 12 (חדש)"]
    assert {line.score for line in frame.lines} == {1}


@needs_dejavu
async def test_columns_of_square_letters_and_accents_drawn_apart():
    squares = "\u4dc0\u4dc1\u4dc2\u4dc3\u4dc4\u4dc5\u4dc6"  # all that DejaVu has of the kind

    def draw(canvas):
        for row, letter in enumerate(squares):
            put(canvas, 260 - 14 * row, letter, "DejaVu", x=300)

    def accented(canvas):
        put(canvas, 260, "Caf")
        put(canvas, 260, "\xb4", x=63)
        put(canvas, 260, "e ouvert", x=40 + stringWidth("Caf", "Helvetica", 14))

    column, cafe = await records(drawn(draw, accented))
    assert texts(column) + texts(cafe) == [squares, "Café ouvert"]
    place = Rect.around(column.lines[0].box)
    assert place.height > 5 * place.width


@pytest.mark.parametrize(("rotation", "slant"), [(0, 0), (90, 0), (180, 0), (270, 0), (0, 20)])
async def test_boxes_hold_the_ink_of_a_turned_and_cropped_page(rotation, slant):
    def draw(canvas):
        canvas.rotate(slant)
        put(canvas, 100, f"Key {KEY}", x=120)

    def turn(pdf):
        pdf.pages[0].Rotate, pdf.pages[0].CropBox = rotation, [30, 20, 390, 280]

    data = edited(drawn(draw), turn)
    frame = await read(data, words=True, pictures=True)
    seen = await read(data, {"pdf": {"own_text": False}}, words=True, pictures=True)
    (line,), (by_ocr,) = frame.lines, seen.lines
    assert [word.text for word in line.words] == ["Key", KEY]
    assert by_ocr.score < line.score
    assert np.array_equal(frame.picture, seen.picture)
    assert (frame.height, frame.width) == frame.picture.shape[:2]
    assert Rect.around(line.box).holds(
        Rect.around(np.argwhere(frame.picture[..., 0] < 128)[:, ::-1])
    )
    assert np.allclose(line.box, by_ocr.box, atol=14)
    assert np.allclose(line.words[0].box, by_ocr.words[0].box, atol=14)


def covered(canvas):
    put(canvas, 200, "Price 100 euros")
    canvas.setFillColor("white")
    canvas.rect(30, 190, 200, 30, stroke=0, fill=1)


def clipped(canvas):
    path = canvas.beginPath()
    path.rect(0, 0, 400, 100)
    canvas.clipPath(path, stroke=0)
    put(canvas, 200, "Price 100 euros")


def redacted(canvas):
    put(canvas, 200, "Sign: gypsy jugs only")
    left, width = (stringWidth(it, "Helvetica", 14) for it in ("Sign: ", "gypsy jugs"))
    canvas.rect(39 + left, 199, width + 2, 13, stroke=0, fill=1)  # the tails poke out


HIDDEN = [
    (lambda canvas: put(canvas, 200, "Price 100 euros", mode=3), ""),
    (lambda canvas: put(canvas, 200, "Price 100 euros", colour="white"), ""),
    (lambda canvas: put(canvas, 200, "Price 100 euros", colour=Color(0, 0, 0, 0)), ""),
    (lambda canvas: put(canvas, 200, "Price 100 euros", size=0.5), ""),
    (lambda canvas: put(canvas, 200, "Price 100 euros", x=500), ""),
    (covered, ""),
    (clipped, ""),
    (lambda canvas: (covered(canvas), put(canvas, 200, "Price 900 pounds")), "Price 900 pounds"),
    (redacted, "Sign: only"),
    (lambda canvas: put(canvas, 200, "Pale but there", colour="#dddddd"), "Pale but there"),
]


async def test_a_spaced_out_title_keeps_its_words():
    def draw(canvas):
        x = 40
        for letter in "SPACED TITLE":
            put(canvas, 260, letter.strip(), x=x)
            x += stringWidth(letter, "Helvetica", 14) + 3
        put(canvas, 200, "a b c d e f")

    assert texts(await read(drawn(draw))) == ["SPACED TITLE", "a b c d e f"]


async def test_only_what_a_viewer_shows_is_given():
    pages = [lambda canvas, draw=draw: (keyed(canvas), draw(canvas)) for draw, _ in HIDDEN]
    frames = await records(drawn(*pages))
    assert [" ".join(texts(it)) for it in frames] == [f"{KEY} {it}".strip() for _, it in HIDDEN]


async def test_a_stale_layer_over_or_under_a_scan_is_not_trusted():
    def scan(canvas):
        canvas.drawImage(ImageReader(page("Total 44")), 0, 150, 280, 100)

    def stale(canvas, mode):
        put(canvas, 222, "Total 99", x=15, mode=mode)

    over, under = (lambda it: (scan(it), stale(it, 3))), (lambda it: (stale(it, 0), scan(it)))
    assert [frame.text for frame in await records(drawn(over, under))] == ["Total 44"] * 2


async def test_pictures_outlines_and_form_fields_are_read_beside_the_text():

    def draw(canvas):
        keyed(canvas)
        canvas.drawImage(ImageReader(page("In a picture", size=(300, 90))), 25, 180, 150, 45)
        canvas.saveState()
        letters = canvas.beginText(40, 130)
        letters.setTextRenderMode(7)  # the letters only shape a fill
        letters.textOut("In outlines")
        canvas.drawText(letters)
        canvas.rect(0, 0, 400, 300, stroke=0, fill=1)
        canvas.restoreState()
        canvas.acroForm.textfield(value="In a field", x=40, y=50, width=150, height=24)

    frame = await read(drawn(draw))
    assert texts(frame) == [KEY, "In a picture", "In outlines", "In a field"]


async def test_a_shadow_is_not_read_again_and_a_watermark_hides_nothing():
    def shadowed(canvas):
        put(canvas, 199, "Grand opening", x=41, size=40, colour="grey")
        put(canvas, 200, "Grand opening", size=40)

    def marked(canvas):
        canvas.drawImage(ImageReader(page("Under it", size=(300, 90))), 100, 140, 150, 45)
        put(canvas, 120, KEY, x=100)
        put(canvas, 110, "DRAFT", size=90, colour=Color(1, 0, 0, 0.15))

    first, second = await records(drawn(shadowed, marked))
    assert texts(first) == ["Grand opening"]
    assert sorted(texts(second)) == ["DRAFT", KEY, "Under it"]


@pytest.mark.parametrize(("kept", "shift"), [(1, 3), (1, 0x3E0), (1, 0x4E00), (1, 0xE000), (0, 63)])
async def test_a_font_that_names_other_letters_is_read_by_ocr(kept, shift):
    def draw(canvas):
        keyed(canvas)
        put(canvas, 200, "Quarterly budget review", "Vera")

    def garble_the_last(pdf):
        with pikepdf.open(io.BytesIO(drawn(draw))) as other:
            pdf.pages.extend(other.pages)
        fonts = pdf.pages[-1].Resources.Font.values()
        (table,) = (font.ToUnicode for font in fonts if "/ToUnicode" in font)
        moved = lambda it: b"> <%04X>" % (kept * int(it[1], 16) + shift)  # noqa: E731
        table.write(re.sub(rb"> <(00[4-7].)>", moved, table.read_bytes()))

    frames = await records(edited(drawn(*[draw] * 9), garble_the_last))
    assert [texts(frame) for frame in frames] == [[KEY, "Quarterly budget review"]] * 10
    assert [frame.lines[1].score == 1 for frame in frames[:9]] == [True] * 9


async def test_regions_pages_and_the_setting_for_one_source(tmp_path):
    def draw(canvas):
        put(canvas, 260, f"Left {KEY}")
        put(canvas, 200, "Second line")
        canvas.drawImage(ImageReader(page("Pictured", size=(300, 90))), 25, 40, 150, 45)

    data = drawn(keyed, draw)
    (preset := tmp_path / "ocr.yaml").write_text("pdf: {own_text: false}")
    async with Pipeline() as ocr:
        left = round((40 + stringWidth("Left", "Helvetica", 14)) * PIXELS) + 4
        assert texts(await ocr.read(data, pages=2, roi=[left, 0, 800, 170])) == [KEY]
        assert texts(await ocr.read(data, pages=2, roi=[0, 0.25, 1, 0.75])) == [
            "Second line",
            "Pictured",
        ]
        outer = [[0, 0, 1, 0.25], [0, 0.6, 1, 0.4]]
        assert texts(await ocr.read(data, pages=2, ignore=outer)) == ["Second line"]
        async with ocr.stream(data, pages=1, preset=preset) as stream:
            assert [frame.lines[0].score < 1 async for frame in stream] == [True]


async def test_pages_of_text_and_rules_need_no_detector_and_hardly_the_recogniser():
    def draw(canvas):
        canvas.grid([30, 110, 370], [280, 250, 220])
        for x, y, text in [(40, 260, "Item name"), (114, 260, "Price"), (40, 230, "Bolts")]:
            put(canvas, y, text, x=x)

    async with Pipeline(in_flight=1) as ocr:
        async with ocr.stream(drawn(*[draw] * 12)) as stream:
            frames = [frame async for frame in stream]
        detector, recognizer = ocr.stats().scopes.values()
    assert [texts(frame) for frame in frames] == [["Item name", "Price", "Bolts"]] * 12
    assert frames[0].blocks[0].rows == (("Item name", "Price"), ("Bolts", ""))
    assert detector.stages["preprocess"].items == 0
    assert 1 <= recognizer.stages["preprocess"].items <= 3


async def test_other_scopes_get_the_picture():
    (line,) = (await read(drawn(keyed), {"config": "detection"})).lines
    assert line.text == ""


def last_font(pdf):
    fonts = pdf.pages[0].Resources.Font
    return fonts[max(fonts.keys())]


def write(canvas, y, *parts, **spacing):
    """Each part is a text, its font, its size and how far it is raised."""
    line = canvas.beginText(40, y)
    line.setCharSpace(spacing.get("letters", 0))
    line.setWordSpace(spacing.get("words", 0))
    for text, font, size, rise in parts:
        line.setFont(font, size)
        line.setRise(rise)
        line.textOut(text)
    canvas.drawText(line)


def plain(text, font="Helvetica"):
    return text, font, 14, 0


def small(text, rise=5):
    return text, "Helvetica", 9, rise


@needs_dejavu
async def test_a_line_with_unknown_glyphs_stays_whole_and_loses_none_in_silence():
    def draw(canvas):
        write(canvas, 260, plain(f"{KEY} is "), plain("quite right", "DejaVu"), plain(" today"))
        write(canvas, 220, plain("Press "), plain("\u2318", "DejaVu"), plain(" to begin"))

    def unmap(font):
        font.ToUnicode.write(re.sub(rb"> <....>\n", b"> <E000>\n", font.ToUnicode.read_bytes()))

    data = drawn(draw)
    frame = await read(edited(data, lambda pdf: unmap(last_font(pdf))), words=True)
    assert texts(frame) == [f"{KEY} is quite right today", "Press \ufffd to begin"]
    assert [word.score for word in frame.lines[1].words] == [1, 0, 1, 1]
    assert frame.picture is None


async def test_the_symbols_of_tex_are_known_by_their_font():
    def draw(canvas):
        write(canvas, 260, plain("Let f(x"), plain("\u0142", "Vera"), plain(" differ"))

    def as_tex(pdf):
        del last_font(pdf).ToUnicode
        last_font(pdf).BaseFont = pikepdf.Name("/ABCDEF+CMEX10")

    (line,) = (await read(edited(drawn(draw), as_tex))).lines
    assert (line.text, line.score) == ("Let f(x) differ", 1)


@needs_dejavu
async def test_words_from_the_right_in_a_line_from_the_left():
    lines = [
        ("The city of ", "תל אביב", " is large, f() says"),
        ("The author ", "محمد علي", " wrote 2 books"),
        ("Name: ", "محمد علي", ""),
    ]

    def draw(canvas):
        for row, (before, phrase, after) in enumerate(lines):
            put(canvas, 260 - 40 * row, before + phrase[::-1] + after, "DejaVu")

    assert texts(await read(drawn(draw))) == list(map("".join, lines))


async def test_a_narrow_ruled_table_keeps_its_rows():
    rows = (("A", "B", "C"), ("1", "2", "3"), ("x", "y", "z"))

    def draw(canvas):
        canvas.grid([40, 58, 76, 94], [260, 240, 220, 200])
        for (row, column), text in np.ndenumerate(rows):
            put(canvas, 246 - 20 * row, str(text), x=45 + 18 * column, size=11)

    assert [block.rows for block in (await read(drawn(draw))).blocks] == [rows]


async def test_justified_and_spaced_out_lines_are_whole_and_even_columns_are_not():
    lines = ["the committee has agreed that", "libraries should remain", "open throughout all"]

    def justified(canvas):
        for row, line in enumerate(lines):
            slack = 200 - stringWidth(line, "Helvetica", 14)
            write(canvas, 260 - 17 * row, plain(line), words=slack / line.count(" "))

    def spaced(canvas):
        write(canvas, 260, plain("SPACED OUT WORDS"), letters=6)

    def placed(canvas):
        for at, letter in enumerate("ONE BY ONE"):
            put(canvas, 260, letter.strip(), "Courier", x=40 + 13 * at)
        put(canvas, 200, "Two words")

    def columns(canvas):
        for row, column in np.ndindex(3, 3):
            put(canvas, 260 - 17 * row, f"{row}{column}0 ", x=40 + 50 * column)
        for at, letter in enumerate("A............ 7"):
            put(canvas, 100, letter.strip(), "Courier", x=40 + 13 * at)

    *prose, table = map(texts, await records(drawn(justified, spaced, placed, columns)))
    assert prose == [lines, ["SPACED OUT WORDS"], ["ONE BY ONE", "Two words"]]
    assert (len(table), table[-1]) == (11, "7")


async def test_raised_digits_and_signs_are_superscripts():
    def draw(canvas):
        write(canvas, 260, plain("5 x 10"), small("-3"), plain(" mg for $100"), small("2"))
        write(canvas, 220, small("12"), plain("See the 1"), small("st"), plain(" note"))
        write(canvas, 180, plain("H"), small("2", -3), plain("O at 20"), small("45", 0))

    expected = ["5 x 10⁻³ mg for $100²", "¹²See the 1st note", "H2O at 2045"]
    assert texts(await read(drawn(draw))) == expected
