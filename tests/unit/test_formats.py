"""Markdown, plain text and positioned subtitles, and the names of files for each input."""

import io
import re
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from streamocr import Block, Frame, Line, Span
from streamocr.pipeline.sinks.files import Rendered
from streamocr.pipeline.sinks.formats import FORMATS
from streamocr.pipeline.sinks.naming import Names
from streamocr.pipeline.sinks.outputs import Destinations, Outputs
from streamocr.pipeline.sinks.text import printable
from streamocr.pipeline.sources.inputs import Source, single

MARKUP = (
    st.lists(
        st.sampled_from([*"\\`*_[]()<>&|~#-+=!.:1a门 \t\n{}", "---", "&amp;", "<b>", "1. ", "\\N"]),
        max_size=6,
    )
    .map("".join)
    .filter(str.strip)
)


def box(left, top, width=200, height=30):
    return (left, top), (left + width, top), (left + width, top + height), (left, top + height)


def span(start, end, text, row=0, *, rise=0, height=30):
    width, top = 15 * len(text), 70 * row
    centre = 20 + width // 2, top + height // 2
    path = centre, (centre[0], centre[1] - rise)
    return Span("film", 0, start, end, text, 1.0, box(20, top, width, height), path)


def rendered(records, name):
    numbered = (replace(it, id=at) if it.type == "span" else it for at, it in enumerate(records))
    sink = Rendered(FORMATS[name].sink)
    return b"".join([*map(sink.add, numbered), sink.end()]).decode()


def bill(title="Bill", prose="Thank you for coming", cell="Tea"):
    texts = title, "Thank you", "for coming", "Item", "Price", cell
    places = (0, 0), (0, 60), (0, 95), (0, 200), (400, 200), (0, 240)
    lines = tuple(Line(text, 1, box(*at)) for text, at in zip(texts, places, strict=True))
    blocks = (
        Block("heading", title, (0,)),
        Block("paragraph", prose, (1, 2)),
        Block("table", "", (3, 4, 5), (("Item", "Price"), (cell, ""))),
    )
    return Frame("a.png", 0, None, 700, 300, lines, blocks=blocks)


def test_a_page_as_markdown_and_as_text():
    page = "## Bill\n\nThank you for coming\n\n| Item | Price |\n| --- | --- |\n| Tea |  |\n"
    assert rendered([bill(), bill()], "md") == f"{page}\n---\n\n{page}"
    assert rendered([bill()], "txt") == "Bill\nThank you\nfor coming\nItem\tPrice\nTea\t\n"


def test_pieces_of_one_row_are_one_line_of_text():
    lines = Line("Total", 1, box(0, 0)), Line("4.40", 1, box(400, 2)), Line("Thanks", 1, box(0, 35))
    frame = Frame("a", 0, None, 700, 99, lines, blocks=(Block("paragraph", "", (0, 1, 2)),))
    assert rendered([frame], "txt") == "Total 4.40\nThanks\n"


def test_a_frame_without_blocks_loses_no_word():
    old = replace(bill(), blocks=None)
    assert rendered([old], "txt") == old.text + "\n"
    assert sorted(re.findall(r"\w+", rendered([old], "md"))) == sorted(old.text.split())


@given(MARKUP, MARKUP, MARKUP)
def test_recognised_text_is_never_markup(title, prose, cell):
    parser = MarkdownIt().enable(["table", "strikethrough"])
    tokens = parser.parse(rendered([bill(title, prose, cell)], "md"))
    assert [it.type for it in tokens] == [it.type for it in parser.parse(rendered([bill()], "md"))]
    parts = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in parts for child in children} == {"text"}
    wanted = [printable(it).strip() for it in (title, prose, "Item", "Price", cell, "")]
    assert ["".join(child.content for child in children) for children in parts] == wanted


def sections(spans):
    _, *found = re.split(r"(?m)^## 00:00:(\d\d)\.000 - 00:00:(\d\d)\.000$", rendered(spans, "md"))
    words = [" ".join(re.findall(r"[\w:]+", text)) for text in found[2::3]]
    return list(zip(map(int, found[::3]), map(int, found[1::3]), words, strict=True))


def test_each_slide_is_one_section_however_it_builds_up():
    spans = [
        span(0, 10, "Our plans"),
        span(2, 10, "Hire a baker", 1),
        span(4, 5, "Buy", 2),
        span(5, 10, "Buy an oven", 2),
        span(10, 20, "Our costs"),
        span(11, 20, "Flour and yeast", 1),
        span(0, 25, "ACME", 4),
        *(span(at, at + 1, f"12:{at:02}", 5) for at in range(20)),
    ]
    assert sections(spans) == [
        (0, 10, "Our plans Hire a baker Buy an oven ACME 12:09"),
        (10, 20, "Our costs Flour and yeast ACME 12:19"),
    ]


def test_scrolling_lines_come_once_and_in_order():
    words = ["one", "two", "three", "four", "five", "six", "seven", "eight"]
    spans = [
        span(at, min(at + 6, 8), f"line {it}", 7, rise=70 * min(6, 8 - at))
        for at, it in enumerate(words)
    ]
    assert sections(spans) == [(0, 8, " ".join(span.text for span in spans))]


@given(st.lists(st.tuples(st.integers(0, 160), st.integers(0, 60), st.integers(0, 5)), max_size=12))
def test_no_line_of_a_video_is_lost(timed):
    spans = [
        span(start / 4, (start + lasts) / 4, f"line{chr(97 + at)}x", row)
        for at, (start, lasts, row) in enumerate(timed)
    ]
    text = rendered(spans, "md")
    assert [each.text for each in spans if each.text not in text] == []


def test_subtitles_keep_their_place_and_movement():
    still = replace(span(1.5, 3661.009, "Gate 4", 2), frame_size=(704, 576))
    moving = replace(span(2, 3, "Credits", 4, rise=100), frame_size=(1408, 1152))
    text = rendered([still, moving], "ass")
    assert "PlayResX: 704\nPlayResY: 576\n" in text
    assert text.splitlines()[-2:] == [
        r"Dialogue: 0,0:00:01.50,1:01:01.00,Default,,0,0,0,,{\an5\pos(65,155)\fs30}Gate 4",
        r"Dialogue: 0,0:00:02.00,0:00:03.00,Default,,0,0,0,,{\an5\move(36,148,36,98)\fs15}Credits",
    ]
    assert "PlayResX: 1280\nPlayResY: 720\n" in rendered([span(0, 1, "Stored long ago", 9)], "ass")


@given(MARKUP)
def test_ffmpeg_finds_no_tags_in_the_text_of_a_subtitle(text):
    with av.open(io.BytesIO(rendered([span(1, 2, text)], "ass").encode())) as container:
        (event,) = (bytes(packet).decode() for packet in container.demux() if packet.size)
    assert not re.search(r"[{}\n]|\\[Nnh]", event.partition("}")[2])


def test_a_camera_that_is_named_twice_gets_two_files(tmp_path):
    first, second = single("rtsp://gate/live"), single("rtsp://gate/live")
    destinations = Destinations([tmp_path / "{stem}.txt"], lambda: [(first, True), (second, True)])
    with closing(Outputs(destinations, overwrite=False, updates=False)) as outputs:
        outputs.write(first, span(0, 1, "Left"))
        outputs.write(replace(second, name="renamed"), span(0, 1, "Right"))
    written = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert written == {"gate_live.txt": "Left\n", "gate_live~2.txt": "Right\n"}


def test_equal_stems_get_files_of_their_own():
    names = Names(Path("out/{stem}.srt"))
    sources = ["a/My film.mp4", "b/my film.mkv", "My film~2.mp4", "c/My film.mp4", "-"]
    stems = [names.path_for(Source(name, b"")).stem for name in sources]
    assert stems == ["My film", "my film~2", "My film~2~2", "My film~3", "input"]


@pytest.mark.parametrize(
    "name", ["..", "../..", r"..\..\x.png", "/", "C:x", "门" * 200, "a\0\n", "rtsp://h/a"]
)
def test_no_name_leads_out_of_the_folder(name):
    top, stem, last = Names(Path("out/{stem}/text.md")).path_for(Source(name, b"")).parts
    assert (top, last) == ("out", "text.md")
    assert re.fullmatch(r"\w[\w.]*", stem)
    assert len(stem.encode()) < 240
