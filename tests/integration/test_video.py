"""Spans from rendered films, through the real decoder and models."""

import asyncio
import math
from dataclasses import replace

import pytest
from PIL import Image, ImageDraw, ImageFont

from streamocr import Pipeline, SetupError, from_json, to_json
from support import (
    HEIGHT,
    SAMPLES,
    WIDTH,
    film,
    footage,
    records,
    spans,
    subtitle,
    subtitled,
    timeline,
    write,
)

CUES = [
    (0.2, 1.4, "Please wait at gate 3 tonight"),
    (1.4, 2.4, "Please wait at gate 8 tonight"),
    (2.4, 3.2, "Please wait at gate 3 tonight"),
    (3.2, 3.52, "No"),
    (3.64, 4.4, "No"),
    (4.4, 6.4, "The bridge is closed"),
]


@pytest.fixture(scope="module")
def movie(tmp_path_factory):
    return film(tmp_path_factory.mktemp("films") / "cues.mp4", subtitled(CUES, cuts=(0.8, 5.2)), 7)


def slide(*lines):
    image = Image.new("RGB", (WIDTH, HEIGHT), (250, 248, 240))
    for row, line in enumerate(lines):
        write(image, (40, 40 + 60 * row), line, 24)
    return image


async def test_each_cue_is_one_span_on_its_own_frames(movie):
    assert await spans(movie) == CUES


@pytest.mark.parametrize("texts", ["Yes|Yes?|Stop|Stop!", "Score 10|Score 100", "2|1|0|9|8|0|6"])
async def test_short_cues_that_look_alike(tmp_path, texts):
    cues = [(round(0.8 * n, 1), round(0.8 * n + 0.8, 1), t) for n, t in enumerate(texts.split("|"))]

    def paint(time):
        return subtitle(
            Image.new("RGB", (WIDTH, HEIGHT), "teal"), cues[round(time * 25) // 20][2], size=40
        )

    assert await spans(film(tmp_path / "a.mp4", paint, cues[-1][1])) == cues


async def test_footage_without_text_gives_nothing(tmp_path):
    assert await records(film(tmp_path / "a.mp4", subtitled([], cuts=(1, 2)), 3)) == []


async def test_a_clock_is_read_once_a_second_and_its_label_once(tmp_path):
    def paint(time):
        image = subtitle(footage(time), f"2026-06-15  05:59:{52 + int(time)}", (150, 30), 22)
        return subtitle(image, "NORTH GATE", (520, 330), 22)

    path = film(tmp_path / "a.mp4", paint, 8)
    async with Pipeline() as ocr, ocr.stream(path) as stream:
        found = timeline([record async for record in stream])
        stats = ocr.stats()
    ticks = [(n, n + 1, f"2026-06-15 05:59:{52 + n}") for n in range(8)]
    assert found == sorted([*ticks, (0, 8, "NORTH GATE")])
    assert stats.recognizer.stages["preprocess"].items <= 10


async def test_a_still_picture_costs_only_its_sweeps(tmp_path):
    path = film(tmp_path / "a.mp4", lambda _: slide("Nothing moves here"), 12)
    async with Pipeline() as ocr, ocr.stream(path) as stream:
        assert timeline([record async for record in stream]) == [(0, 12, "Nothing moves here")]
        runs = {name: it.stages["preprocess"].items for name, it in ocr.stats().scopes.items()}
    assert runs == {"detector": 2, "recognizer": 1, "tiny_detector": 0}


async def test_a_pointer_splits_no_line(tmp_path):
    lines = ["Revenue grew in every region", "Costs fell for the third year"]

    def paint(time):
        image = slide(*lines[: 1 + (time >= 1)])
        travelled = time // 1 + min(2 * (time % 1), 1)  # moves, then rests
        x, y = 170 + 80 * math.sin(2 * travelled), 70 + 35 * math.sin(1.3 * travelled)
        arrow = [(0, 0), (0, 22), (5, 17), (9, 26), (13, 24), (9, 16), (16, 16)]
        ImageDraw.Draw(image).polygon([(x + a, y + b) for a, b in arrow], "black", "white")
        return image

    assert await spans(film(tmp_path / "a.mp4", paint, 6)) == [(0, 6, lines[0]), (1, 6, lines[1])]


@pytest.mark.parametrize("speed", [4, 12])
async def test_typing_gives_the_finished_line(tmp_path, speed):
    text, font = "send the report today", ImageFont.load_default(24)

    def paint(time):
        typed = text[: int(time * speed)]
        image, x = slide(typed), 42 + font.getlength(typed)
        if time % 1 < 0.5:
            ImageDraw.Draw(image).line([(x, 40), (x, 68)], "black")
        return image

    ((start, end, found),) = await spans(film(tmp_path / "a.mp4", paint, 8))
    assert (found, end) == (text, 8)
    assert start < 1.5


@pytest.mark.parametrize("behind", [footage, lambda _: Image.new("RGB", (WIDTH, HEIGHT), "grey")])
async def test_a_fade_is_one_span_from_its_first_faint_frame_to_its_last(tmp_path, behind):
    def paint(time):
        opacity = max(min(1, (time - 0.56) / 0.4, (3 - time) / 0.4), 0)
        return Image.blend(behind(time), subtitle(behind(time), "Many years later"), opacity)

    ((start, end, text),) = await spans(film(tmp_path / "a.mp4", paint, 4), preset="subtitles")
    assert text == "Many years later"
    assert (start, end) == pytest.approx((0.6, 3), abs=0.05)


async def test_rolling_credits_are_one_span_a_line(tmp_path):
    lines = ["Directed by the night shift", "Music from the harbour", "Filmed on the north coast"]

    def paint(time):
        image = Image.new("RGB", (WIDTH, HEIGHT))
        for row, line in enumerate(lines):
            subtitle(image, line, (WIDTH / 2, HEIGHT + 20 + 55 * row - 83 * time))
        return image

    found = await spans(film(tmp_path / "a.mp4", paint, 7))
    assert [text for _, _, text in found] == lines
    for row, (start, end, _) in enumerate(found):
        assert (start, end) == pytest.approx((0.25 + row * 0.66, 4.6 + row * 0.66), abs=0.3)


@pytest.mark.parametrize(("across", "down"), [(37, 13), (4, 3), (0, 1)])
async def test_a_drifting_label_is_one_span(tmp_path, across, down):
    def paint(time):
        image = footage(time)
        return (
            subtitle(image, "Preview copy", (200 + across * time, 90 + down * time))
            if 1 <= time < 4
            else image
        )

    assert await spans(film(tmp_path / "a.mp4", paint, 5)) == [(1, 4, "Preview copy")]


async def test_a_ticker_longer_than_the_picture_is_one_span(tmp_path):
    news = "Storms closed three airports on Tuesday while the central bank held its rates steady"

    def paint(time):
        return write(
            Image.new("RGB", (WIDTH, HEIGHT), "navy"), (WIDTH - 150 * time, 310), news, 26, "white"
        )

    assert [text for _, _, text in await spans(film(tmp_path / "a.mp4", paint, 11))] == [news]


async def test_the_subtitles_preset_leaves_out_watermarks_and_signs(tmp_path):
    def paint(time):
        image = subtitled([(1, 3, "Only this is spoken")])(time)
        subtitle(image, "CHANNEL", (560, 30), 20)
        subtitle(image, "EXIT", (320, 150))
        return subtitle(image, "BAKERY", (250 + 30 * time, 250))

    path = film(tmp_path / "a.mp4", paint, 4)
    assert len(await spans(path)) == 4
    assert await spans(path, preset="subtitles") == [(1, 3, "Only this is spoken")]
    assert await spans(path, roi=(0.7, 0, 0.3, 0.2)) == [(0, 4, "CHANNEL")]


async def test_a_time_range(movie):
    expected = [(3.0, 3.2, CUES[2][2]), *CUES[3:5], (4.4, 5.0, CUES[5][2])]
    assert await spans(movie, start=3, end="0:05") == expected
    assert [error.code for error in await records(movie, start=60)] == ["outside"]


async def test_frames_at_a_fixed_rate(movie):
    found = await records(movie, {"video": {"frame_rate": 2}})
    frames = [(f.index, f.time, f.text) for f in found if f.type == "frame"]
    shown = ["".join(text for start, end, text in CUES if start <= n / 2 < end) for n in range(14)]
    assert frames == [(n, n / 2, shown[n]) for n in range(14)]
    assert timeline(found) == CUES


async def test_resuming_from_any_checkpoint_is_as_if_never_stopped(movie):
    settings = {"video": {"sweep": 1.1}}
    whole = await records(movie, settings, updates=True)
    assert timeline(whole) == CUES
    opened = set()
    for at, record in enumerate(whole):
        if record.type == "open":
            opened.add(record.id)
        elif record.type == "span":
            opened.remove(record.id)
        else:
            assert {span.id for span in record.spans} == opened
            rest = await records(movie, settings, updates=True, resume=from_json(to_json(record)))
            assert rest == whole[at + 1 :]
    assert sum(record.type == "checkpoint" for record in whole) >= 5
    assert not opened


async def test_a_checkpoint_from_an_earlier_release_is_resumed(movie):
    whole = await records(movie, {"video": {"sweep": 2}}, updates=True)
    checkpoint = [record for record in whole if record.type == "checkpoint"][1]
    assert await spans(movie, resume=replace(checkpoint, state=None)) == CUES[1:]


async def test_resuming_skips_the_inputs_before_the_checkpoint(movie):
    checkpoint = next(r for r in await records(movie, updates=True) if r.type == "checkpoint")
    assert await spans([slide("done already"), movie], resume=checkpoint) == CUES
    with pytest.raises(SetupError, match="checkpoint"):
        await records(slide("another input"), resume=checkpoint)


async def test_resuming_tells_videos_of_one_name_apart(movie):
    inputs = [movie.read_bytes(), (SAMPLES / "train.mp4").read_bytes()]
    whole = await records(inputs, updates=True)
    last = [record for record in whole if record.type == "checkpoint"][-1]
    assert await spans(inputs, resume=last) == await spans(inputs[1])


async def test_videos_at_once_take_turns_and_keep_their_own_settings(movie):
    arrivals = []

    async def follow(ocr, name, **options):
        async with ocr.stream(movie, name=name, **options) as stream:
            async for span in stream:
                arrivals.append(span)  # noqa: PERF401

    async with Pipeline() as ocr:
        await asyncio.gather(follow(ocr, "a"), follow(ocr, "b"), follow(ocr, "c", end=2.4))
    for name, cues in (("a", CUES), ("b", CUES), ("c", CUES[:2])):
        assert timeline(span for span in arrivals if span.source == name) == cues
    assert {span.source for span in arrivals[:7]} == {"a", "b", "c"}
