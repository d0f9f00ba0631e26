import csv
import html
import io
import json
import re
import weakref
from contextlib import closing
from dataclasses import replace
from datetime import datetime

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamocr import Checkpoint, Error, Frame, Line, Open, Span, from_json, to_json
from streamocr.pipeline.sinks.formats import FORMATS
from streamocr.pipeline.sinks.overlay import moments, stem_for
from streamocr.pipeline.sinks.subtitles import Subtitles
from streamocr.pipeline.sinks.text import PlainText, printable


def span(start, end, text, row=0, rise=0, left=0):
    top, x = 40 * row, left + 100
    box = (left, top), (left + 200, top), (left + 200, top + 30), (left, top + 30)
    return Span("film", 0, start, end, text, 1.0, box, ((x, top + 15), (x, top + 15 - rise)))


def written(records, sink=Subtitles, **options):
    file = io.StringIO()
    sink = sink(file, **options or {"webvtt": False})
    for record in records:
        sink.write(record)
    sink.close()
    return file.getvalue()


def test_lines_shown_together_are_one_cue_top_to_bottom_in_time_order():
    spans = [span(3661.5, 3662, "later"), span(1.04, 2, "lower", 1), span(1, 2, "upper")]
    assert written(spans) == (
        "1\n00:00:01,000 --> 00:00:02,000\nupper\nlower\n\n"
        "2\n01:01:01,500 --> 01:01:02,000\nlater\n\n"
    )


def test_rolling_lines_keep_their_order():
    spans = [span(n, n + 9, f"line {n}", 9 - n % 2 / 4, rise=360) for n in range(4)]
    assert "line 0\nline 1\nline 2\nline 3\n" in written(spans)


@pytest.mark.parametrize(
    ("left", "right", "row"), [("Yes.", "No.", "Yes. No."), ("نعم", "لا", "لا نعم")]
)
def test_one_row_is_one_line(left, right, row):
    spans = [span(0, 1, right, left=300), span(0, 1, left), span(0, 1, "2", row=1)]
    assert written(spans).splitlines()[2:4] == [row, "2"]


def test_roll_up_lines_stay_apart_and_in_order_however_long_each_waits():
    spans = [span(0, 10, "first", 9, 80), span(0.5, 10.5, "second", 9, 80), span(9, 12, "third", 9)]
    assert "first\nsecond\nthird\n" in written(spans)


def test_text_stays_text():
    spans = [span(0, 1, r"<b>a & b --> {\an8}")]
    assert written(spans, webvtt=True) == (
        "WEBVTT\n\n00:00:00.000 --> 00:00:01.000\n&lt;b&gt;a &amp; b --&gt; {\\an8}\n\n"
    )
    line = written(spans).splitlines()[2]
    assert not any(markup in line for markup in ("<b>", "-->", "{\\"))
    assert line.replace("\u2060", "") == spans[0].text


def test_cues_are_written_and_forgotten_while_a_logo_stays_up():
    class Text(str):
        """Unlike `str`, it can be watched."""

    file, held = io.StringIO(), weakref.WeakSet()
    sink = Subtitles(file, webvtt=False)
    for second in range(0, 600, 2):
        held.add(text := Text(f"cue {second}"))
        sink.write(span(second, second + 1, text, 5))
        sink.write(Checkpoint("film", second + 2, (span(0, second + 2, "LOGO"),), (), 0))
    assert "LOGO\ncue 598\n" in file.getvalue()
    assert list(held) == [text]


@given(st.lists(st.tuples(st.integers(0, 100), st.integers(1, 60)), max_size=8))
def test_checkpoints_do_not_change_the_cues(times):
    spans = [
        span(start, start + lasts, f"line {row}", row) for row, (start, lasts) in enumerate(times)
    ]
    records = []
    for now in range(0, 170, 7):
        records += [each for each in spans if now - 7 < each.end <= now]
        shown = (
            span(s.start, now, s.text, row) for row, s in enumerate(spans) if s.start <= now < s.end
        )
        records.append(Checkpoint("film", now, tuple(shown), (), 0))
    assert written(records) == written(spans)


def test_a_terminal_is_sent_no_control_characters():
    frame = Frame("a\x1b[2J\udcff.png", 0, None, 1, 1, (Line("b\x9b", 1.0, ()),))
    assert written([frame], PlainText, labelled=True) == "==> a\\x1b[2J\\udcff.png <==\nb\\x9b\n"


@given(st.text())
def test_json_is_one_printable_line_that_reads_back(text):
    line = to_json(record := Error(text, "unreadable", "门"))
    assert line.isprintable()
    assert next(iter(json.loads(line))) == "type"
    assert from_json(line) == record


HOSTILE = st.lists(
    st.sampled_from([*"=+-@;,\"' \t\r\n<>&{}\\1a门\uff1d\udcff", "-->", "<b>", "SUM(A1)"]),
    min_size=1,
    max_size=6,
).map("".join)


def rendered(records, name):
    file = io.StringIO(newline="")
    with closing(FORMATS[name].sink(file)) as sink:
        for record in records:
            sink.write(record)
    return file.getvalue()


def test_csv_has_a_row_for_each_line_and_for_each_empty_page():
    box = (5, 10), (45, 12), (45, 30), (5, 28)
    lines = Line('门, "9"', 0.99, box), Line("-3.20", 0.9, box), Line("=1+1", 0.8, box)
    frames = [Frame("a.pdf", 0, None, 50, 50, lines), Frame("a.pdf", 1, None, 50, 50, ())]
    assert rendered([*frames, Error("b", "", ""), span(1.5, 2, "Hi")], "csv").split("\r\n") == [
        "\ufeffsource,page,start,end,text,score,left,top,width,height",
        'a.pdf,1,,,"门, ""9""",0.99,5,10,40,20',
        "a.pdf,1,,,-3.20,0.9,5,10,40,20",
        "a.pdf,1,,,'=1+1,0.8,5,10,40,20",
        "a.pdf,2,,,,,,,,",
        "film,,1.5,2,Hi,1.0,0,0,200,30",
        "",
    ]


@given(HOSTILE, HOSTILE)
def test_no_csv_cell_is_a_formula_whatever_the_list_separator(name, text):
    content = rendered([replace(span(0, 1, text), source=name)], "csv").encode().decode("utf-8-sig")
    _, row = csv.reader(io.StringIO(content, newline=""))
    for cell, given_text in ((row[0], name), (row[4], text)):
        assert cell.replace("'", "") == printable(given_text).replace("'", "")
    _, split_otherwise = csv.reader(io.StringIO(content, newline=""), delimiter=";")
    for cell in row + split_otherwise:
        is_number = re.match(r"[-+]1+(,|$)", cell)
        assert is_number or not cell.lstrip().startswith(tuple("=+-@\uff1d"))


TIMED = st.lists(st.tuples(st.integers(0, 40), st.integers(1, 20), HOSTILE), max_size=5)


@given(TIMED, st.sampled_from(["srt", "vtt"]))
def test_ffmpeg_shows_each_line_for_as_long_as_its_span(timed, name):
    spans = [span(at, at + lasts, f"x{text}x", row) for row, (at, lasts, text) in enumerate(timed)]
    shown = {}
    if spans:
        with av.open(io.BytesIO(rendered(spans, name).encode())) as container:
            for packet in filter(lambda packet: packet.size, container.demux()):
                text = bytes(packet).decode()
                assert not re.search(r"<|>" if name == "vtt" else r"<[/a-z]|-->|\{\\", text)
                text = html.unescape(text) if name == "vtt" else text.replace("\u2060", "")
                for second in range(packet.pts // 1000, (packet.pts + packet.duration) // 1000):
                    assert shown.setdefault(second, text) is text
    expected = {
        second: "\n".join(printable(each.text) for each in spans if each.start <= second < each.end)
        for second in range(60)
    }
    assert shown == {second: text for second, text in expected.items() if text}


@given(TIMED)
def test_an_overlay_of_video_shows_every_span_and_only_while_it_is_there(timed):
    spans = [span(at, at + lasts, str(row), row) for row, (at, lasts, _) in enumerate(timed)]
    chosen = list(moments(spans))
    for time, lines in chosen:
        assert {line.text for line in lines} == {s.text for s in spans if s.start <= time < s.end}
    assert {line.text for _, lines in chosen for line in lines} == {s.text for s in spans}
    assert [time for time, _ in chosen] == sorted({time for time, _ in chosen})


@given(st.text() | HOSTILE | st.sampled_from(["../../x", "/", "..", "门" * 200, "a~2"]))
def test_an_overlays_name_is_one_plain_file_name(name):
    assert re.fullmatch(r"[^\W_][\w.-]*", stem := stem_for(name))
    assert len(stem.encode()) <= 160


def test_a_cameras_line_is_shown_when_it_appears_and_again_only_if_it_reads_better():
    noon = datetime(2027, 1, 2, 12).astimezone()
    opened = [Open("gate", n, 0, "GATE 1", 1, (), started_at=noon) for n in (0, 1)]
    ended = [
        replace(span(0, 9, text), source="gate", id=n, started_at=noon)
        for n, text in enumerate(["GATE 1", "GATE 7"])
    ]
    assert written(opened + ended, PlainText, labelled=True) == (
        "12:00:00  gate  GATE 1\n" * 2 + "12:00:00  gate  GATE 7\n"
    )


def test_other_models_results_are_shown():
    boxes = Frame("a", 0, None, 9, 9, (Line("", 1, ((0, 0), (4, 0), (4, 2), (0, 2))),))
    label = Frame("b", 0, None, 9, 9, (), result={"label": "猫"})
    assert rendered([boxes, label], "txt") == '0,0 4,0 4,2 0,2\n\n{"label": "猫"}\n'
    assert rendered([label], "csv").endswith('b,1,,,"{""label"": ""猫""}",,,,,\r\n')
