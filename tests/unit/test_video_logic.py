"""The pure parts of the video logic, with no decoder and no model."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from streamocr.pipeline.config.sources import VideoSettings
from streamocr.pipeline.video import wording
from streamocr.pipeline.video.edges import EdgeMeter, Grid
from streamocr.pipeline.video.looks import _joined_up
from streamocr.pipeline.video.novelty import Novelty
from streamocr.pipeline.video.sighting import Sighting
from streamocr.pipeline.video.spans import SpanBook
from streamocr.pipeline.video.strokes import Strokes
from streamocr.pipeline.video.tracks import faded_frames, trace_back
from streamocr.pipeline.video.watcher import Watcher
from streamocr.stages.ocr.geometry import Rect
from streamocr.stages.ocr.orientation import ReadLine
from streamocr.stages.ocr.recognition import Reading
from support import HEIGHT, WIDTH, footage, subtitle, timeline

QUAD = np.array([[230, 298], [410, 298], [410, 333], [230, 333]], np.float32)
STILL = np.zeros(2)
WHOLE = Rect(0, 0, WIDTH, HEIGHT)


def luma(text="", time=0, scene=0, xy=(320, 315)):
    return np.array(subtitle(footage(time, scene), text, xy).convert("L"))


def reading(text, unsure=""):
    return Reading(text, tuple(0.5 if c in unsure else 0.99 for c in text.replace(" ", "")))


def sighting(text, start, end, unsure="", **more):
    fields = {"live": False, "changed_at": end} | more
    return Sighting(
        object(), reading(text, unsure), QUAD, Rect.around(QUAD), start, end, end, **fields
    )


def joined(*sightings, **settings):
    book = SpanBook("film", VideoSettings(**settings), None)
    found = [record for each in sightings for record in book.update([each], each.start)]
    return timeline(found + book.close())


@pytest.mark.parametrize("scene", range(1, 9))
def test_strokes_hold_whatever_is_behind_them(scene):
    assert Strokes(luma("Platform 358"), QUAD).compare(luma("Platform 358", 1, scene), STILL).holds


@pytest.mark.parametrize(("old", "new"), ["38", "83", "56", "68", "08", "17", "98"])
def test_one_digit_is_a_change(old, new):
    strokes = Strokes(luma(f"Platform 35{old}"), QUAD)
    match = strokes.compare(luma(f"Platform 35{new}", 0.04), STILL)
    assert not match.holds
    assert match.kept > 0.8


def test_strokes_are_found_where_they_moved_to():
    found = Strokes(luma("Platform 358"), QUAD).search(
        luma("Platform 358", 1, xy=(329, 301)), STILL
    )
    assert found == pytest.approx((9, -14), abs=0.3)


def test_a_line_is_traced_back_to_its_first_frame():
    history = [
        SimpleNamespace(time=n, luma=luma("Platform 358" * (n >= 4), n / 25)) for n in range(9)
    ]
    assert trace_back(Strokes(history[-1].luma, QUAD), history, 0.8)[0] == 4


@pytest.mark.parametrize(
    ("levels", "count"),
    [([1, 0, 0], 0), ([1, 0.3, 0.29, 0.3], 0), ([0.6, 0.4, 0.2, 0, 0], 2), ([1], 0)],
)
def test_a_fade_is_told_from_a_cut(levels, count):
    assert faded_frames(levels) == count


def test_only_new_text_earns_a_look():
    grid = Grid(WHOLE)
    meter, novelty, looks = EdgeMeter(grid), Novelty(grid), {}
    for probe in range(12):
        time = probe * 0.12
        evidence = meter.measure(luma("Stop" * (probe >= 5), time), held=probe == 0)
        if areas := novelty.areas(evidence, time, [], sweep=probe == 0):
            novelty.note_look(areas, [])
            looks[probe] = areas
    assert list(looks) == [0, 6]
    (area,) = looks[6]
    assert area.holds(Rect(295, 303, 345, 328))
    assert area.area < WHOLE.area / 10


def test_pieces_of_a_line_are_joined_but_neighbours_are_not():
    def shifted(across, down):
        return QUAD + np.array([across, down])

    lines = _joined_up([shifted(185, 2), QUAD, shifted(420, 0), shifted(0, 40)])
    assert sorted(Rect.around(line).width for line in lines) == [180, 180, 365]


def test_sightings_of_one_text_are_one_span_unless_it_left_between():
    assert joined(sighting("No", 0, 1), sighting("No", 1, 2)) == [(0, 2, "No")]
    assert joined(sighting("No", 0, 1), sighting("No", 1.1, 2)) == [(0, 1, "No"), (1.1, 2, "No")]


def test_a_sure_difference_splits_and_an_unsure_one_yields_to_the_best_reading():
    assert len(joined(sighting("gate 3 now", 0, 1), sighting("gate 8 now", 1, 2))) == 2
    readings = sighting("gaie 3 now", 0, 1, unsure="i"), sighting("gate 3 now", 1, 2)
    assert joined(*readings) == [(0, 2, "gate 3 now")]


def test_what_only_flashes_by_is_left_out():
    assert joined(sighting("blink", 0, 0.1)) == []


def test_a_watermark_is_no_subtitle():
    found = joined(
        sighting("Hello there", 0, 2), sighting("my channel", 3, 40), subtitles_only=True
    )
    assert found == [(0, 2, "Hello there")]


def test_two_views_of_a_crawl_are_spliced():
    whole = wording.spliced(
        reading("storms closed three airp"), reading("sed three airports today")
    )
    assert whole == reading("storms closed three airports today")
    assert wording.spliced(reading("storms closed three"), reading("markets rallied")) is None


@pytest.mark.parametrize(
    ("text", "unsure", "kept"),
    [("No", "", True), ("--", "", False), ("l", "", False), ("abc", "ab", False)],
)
def test_marks_in_footage_are_not_text(text, unsure, kept):
    assert wording.is_text(reading(text, unsure), 0.8) == kept


def test_memory_stays_flat_while_a_logo_stays_up():
    picture = np.array(subtitle(Image.new("L", (WIDTH, HEIGHT), 90), "Platform 358"))
    evidence = EdgeMeter(Grid(WHOLE)).measure(picture, held=True)
    watcher, book = Watcher(WHOLE, [WHOLE]), SpanBook("film", VideoSettings(), None)

    def run(probes):
        for probe in probes:
            watcher.watch([SimpleNamespace(time=probe / 8, until=(probe + 1) / 8, luma=picture)])
            watcher.probe(evidence, held=False, sweep=False)
            book.update(
                watcher.admit([ReadLine(QUAD, reading("Platform 358"))] * (probe == 0)), probe / 8
            )
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    early, late = run(range(2500)), run(range(2500, 5000))  # the first fills Python's free lists
    tracemalloc.stop()
    assert late - early < 20_000
    assert timeline(book.close()) == [(0, 625, "Platform 358")]
