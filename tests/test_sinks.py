import io
import json

from hypothesis import given
from hypothesis import strategies as st

from pipeline import Checkpoint, Error, Frame, Line, Span, from_json, to_json
from pipeline.sinks.subtitles import Subtitles
from pipeline.sinks.text import PlainText


def span(start, end, text, row=0, rise=0):
    top = 40 * row
    box = (0, top), (200, top), (200, top + 30), (0, top + 30)
    return Span("film", 0, start, end, text, 1.0, box, ((100, top + 15), (100, top + 15 - rise)))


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


def test_text_stays_text():
    spans = [span(0, 1, r"<b>a & b --> {\an8}")]
    assert written(spans, webvtt=True) == (
        "WEBVTT\n\n00:00:00.000 --> 00:00:01.000\n&lt;b&gt;a &amp; b --&gt; {\\an8}\n\n"
    )
    line = written(spans).splitlines()[2]
    assert not any(markup in line for markup in ("<b>", "-->", "{\\"))
    assert line.replace("\u2060", "") == spans[0].text


def test_cues_are_written_while_a_logo_stays_up():
    file = io.StringIO()
    sink = Subtitles(file, webvtt=False)
    for second in range(0, 600, 2):
        sink.write(span(second, second + 1, f"cue {second}", 5))
        sink.write(Checkpoint("film", second + 2, (span(0, second + 2, "LOGO"),), (), 0))
    assert "LOGO\ncue 598\n" in file.getvalue()
    assert len(sink._spans) == 0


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
