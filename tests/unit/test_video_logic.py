"""The pure parts of the video logic, with no decoder and no model."""

import tracemalloc

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from streamocr.pipeline.config.options import read_options
from streamocr.pipeline.config.settings import Settings
from streamocr.pipeline.config.sources import SourceOptions
from streamocr.pipeline.sources.frames import Display, TimedFrame
from streamocr.pipeline.video.changes import ChangeMap
from streamocr.pipeline.video.looks import LookPlanner
from streamocr.pipeline.video.patch import Patch
from streamocr.pipeline.video.rows import joined
from streamocr.pipeline.video.spans import SpanBook
from streamocr.pipeline.video.subtitles import Cue, is_subtitle
from streamocr.pipeline.video.ticks import Tick
from streamocr.pipeline.video.tracing import faded_frames, trace
from streamocr.pipeline.video.track import Track
from streamocr.pipeline.video.tracker import Tracker
from streamocr.pipeline.video.vote import differences, letters_of, reading_of, spliced, voted
from streamocr.stages.ocr.geometry import Rect
from streamocr.stages.ocr.orientation import ReadLine
from streamocr.stages.ocr.recognition import Reading
from support import HEIGHT, WIDTH, footage, subtitle, timeline, write

QUAD = Rect(230, 298, 410, 333).quad
WHOLE = Rect(0, 0, WIDTH, HEIGHT)


def timed(image, time=0.0, lasts=0.04):
    frame = av.VideoFrame.from_image(image).reformat(format="yuv420p")
    return TimedFrame(frame, Display(frame, None, None), time, time + lasts)


def shot(text="", time=0.0, scene=0, xy=(320, 315)):
    return timed(subtitle(footage(time, scene), text, xy), time)


def plain(colour=(90, 90, 90)):
    return Image.new("RGB", (WIDTH, HEIGHT), colour)


def reading(text, unsure=""):
    return Reading(text, tuple(0.5 if c in unsure else 0.99 for c in text.replace(" ", "")))


def book():
    return SpanBook("film", read_options(Settings(), SourceOptions()), None)


@pytest.mark.parametrize("scene", range(1, 9))
def test_a_line_is_present_whatever_is_behind_it(scene):
    patch = Patch(shot("Platform 358"), QUAD)
    assert patch.view(shot("Platform 358", 1, scene), QUAD).present
    assert not patch.view(shot("", 1, scene), QUAD).present


@pytest.mark.parametrize(("old", "new"), ["38", "83", "56", "68", "08", "17", "98"])
def test_one_digit_is_a_change_in_its_own_columns(old, new):
    patch = Patch(shot(f"Platform 35{old}"), QUAD)
    assert patch.view(shot(f"Platform 35{old}", 0.04), QUAD).holds
    changed = np.flatnonzero(patch.view(shot(f"Platform 35{new}", 0.04), QUAD).changed)
    assert changed.size
    assert patch.place_of(changed[0]) > 0.8


def test_a_line_is_found_where_it_moved_to():
    later = shot("Platform 358", 1, xy=(329, 301))
    found = Patch(shot("Platform 358"), QUAD).search(later, QUAD, 1, 1)
    assert found[0] - QUAD[0] == pytest.approx((9, -14), abs=0.4)


@pytest.mark.parametrize("first", range(1, 9))
def test_a_line_is_traced_back_to_its_first_frame(first):
    frames = [shot("Platform 358" * (n >= first), n / 25) for n in range(9)]
    assert trace(Patch(frames[-1], QUAD), QUAD, frames[::-1], None).frame is frames[first]


@pytest.mark.parametrize(
    ("levels", "count"),
    [([1, 0, 0], 0), ([1, 0.3, 0.29, 0.3], 0), ([0.6, 0.4, 0.2, 0, 0], 2), ([1], 0)],
)
def test_a_fade_is_told_from_a_cut(levels, count):
    assert faded_frames(levels) == count


@pytest.mark.parametrize("ink", ["white", (200, 45, 40)], ids=["bright", "only in colour"])
def test_new_text_earns_one_look_and_a_change_of_light_none(ink):
    changes = ChangeMap(timed(plain()))
    assert not changes.update(timed(plain((120, 120, 120))), []).any()
    frame = timed(write(plain(), (300, 300), "Stop", fill=ink))
    (area,) = changes.grid.areas(changes.update(frame, []))
    assert area.holds(Rect(300, 305, 360, 333))
    assert area.area < WHOLE.area / 10
    assert not changes.update(frame, []).any()


@pytest.mark.parametrize(("late", "looks"), [(False, "tMtMtMtM"), (True, "...t...t")])
def test_a_late_camera_gets_fewer_looks(late, looks):
    frames = [shot("Stop", n / 4, xy=(100 + 50 * n, 200)) for n in range(9)]
    planner = LookPlanner(frames[0])
    planned = (planner.plan([frame], [], late=late) for frame in frames[1:])
    assert "".join("tM"[it.thorough] if it.quick else "." for it in planned) == looks


def test_pieces_of_a_line_are_joined_but_neighbours_are_not():
    shifts = (185, 2), (0, 0), (420, 0), (0, 40)
    lines = joined([QUAD + shift for shift in shifts], gap=0.35)
    assert sorted(Rect.around(line).width for line in lines) == [180, 180, 365]


def vote(*readings):
    first, *rest = map(letters_of, readings)
    for letters in rest:
        first = voted(first, letters)
    return reading_of(first).text


@given(st.text("ab1 ", min_size=1, max_size=12).filter(str.strip), st.integers(1, 4))
def test_readings_that_agree_are_the_result(text, times):
    assert vote(*[reading(text)] * times) == " ".join(text.split())


@pytest.mark.parametrize(
    "odd", ["gale 3 now", "gate 3 no", "gate 3 nowx", "gatte 3 now", "gate 3now"]
)
@pytest.mark.parametrize("turn", range(4))
def test_one_odd_reading_is_outvoted(odd, turn):
    readings = [reading("gate 3 now")] * 3
    readings.insert(turn, reading(odd))
    assert vote(*readings) == "gate 3 now"


def test_each_character_comes_from_the_reading_that_is_sure_of_it():
    assert vote(reading("gaie 3 now", "i"), reading("gate 3 nom", "m")) == "gate 3 now"


def test_digits_that_change_together_are_changed_in_place():
    edits = differences(letters_of(reading("06:21")), letters_of(reading("06:32")))
    assert [(it.old[0].char, it.new[0].char) for it in edits] == [("2", "3"), ("1", "2")]


def test_a_ticker_is_spliced_by_place_though_its_text_repeats():
    def view(text, first):
        places = tuple((first + at) / 10 for at, char in enumerate(text) if char != " ")
        return letters_of(reading(text)._replace(places=places))

    whole = spliced(view("go go go", -3), view("go go go!", 0), 0.15, 1)
    assert reading_of(whole).text == "go go go go!"


@pytest.mark.parametrize(
    ("text", "score", "kept"),
    [
        *[("No", 0.99, True), ("abc", 0.85, True)],
        *[("--", 1, False), ("l", 0.99, False), ("00000", 0.85, False), ("abc", 0.7, False)],
    ],
)
def test_marks_in_footage_are_not_text(text, score, kept):
    track = Track.at(shot(), letters_of(Reading(text, (score,) * len(text))), QUAD)
    assert book().is_text(track) == kept


@pytest.mark.parametrize(
    ("rect", "end", "travel", "kept"),
    [
        pytest.param(Rect(230, 298, 410, 328), 12, (0, 0), True, id="centred"),
        pytest.param(Rect(20, 298, 200, 328), 12, (0, 0), True, id="on the left"),
        pytest.param(Rect(400, 120, 600, 150), 12, (0, 0), True, id="by its speaker"),
        pytest.param(Rect(230, 298, 410, 328), 12, (0, 2), True, id="rolled up"),
        pytest.param(Rect(400, 120, 600, 180), 12, (0, 0), False, id="a sign"),
        pytest.param(Rect(230, 298, 410, 328), 12, (6, 0), False, id="passing"),
        pytest.param(Rect(230, 298, 410, 328), 60, (0, 0), False, id="a watermark"),
    ],
)
def test_a_cue_is_known_by_how_it_behaves_and_by_the_other_cues(rect, end, travel, kept):
    track = Track.at(shot(time=10), letters_of(reading("Hello there")), rect.quad)
    track.end, track.travel, track.peak_contrast = end, travel, 220
    cues = [Cue(1, 3, 30, 240), Cue(4, 6, 31, 230)]
    assert is_subtitle(track, WHOLE, cues, anywhere=False) == kept


def played(spans, images, read, rate=4):
    """Each image is a tick. `read(number)` stands in for the recogniser."""
    tracker = None
    for number, image in enumerate(images):
        frame = timed(image, number / rate, 1 / rate)
        tracker = tracker or Tracker(spans, frame)
        tracker.follow(Tick([frame]), sweep=False)
        probes, new = tracker.probes([QUAD] if number == 0 else [], list)
        quads = [*(probe.quad for probe in probes), *new]
        tracker.update(probes, [ReadLine(quad, read(number)) for quad in quads])
        yield from spans.advance(frame.time, frame.rect)


def test_a_line_does_not_outlive_its_pixels_on_a_striped_background():
    stripes = np.tile(np.array([20, 20, 235, 235], np.uint8), (HEIGHT, WIDTH // 4))
    blank = Image.fromarray(stripes).convert("RGB")
    images = [write(blank.copy(), (240, 300), "Platform 358")] * 4 + [blank] * 20
    found = played(book(), images, lambda number: reading("Platform 358" * (number < 4)))
    assert timeline(found) == [(0, 1, "Platform 358")]


def test_memory_stays_flat_while_a_logo_stays_up():
    picture, spans, sizes = subtitle(plain(), "Platform 358"), book(), []

    def images():
        for _ in range(2):  # the first round fills Python's free lists
            yield from [picture] * 500
            sizes.append(tracemalloc.get_traced_memory()[0])

    tracemalloc.start()
    opened = list(played(spans, images(), lambda _: reading("Platform 358")))
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 40_000
    assert timeline(opened + spans.close()) == [(0, 250, "Platform 358")]
