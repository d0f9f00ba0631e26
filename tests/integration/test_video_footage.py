"""What real footage does to text, drawn: it moves, changes in place, and has things behind it."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont, ImageOps

from programs import converted
from support import HEIGHT, WIDTH, film, footage, page, records, spans, subtitle, subtitled, write


def plain(colour):
    return Image.new("RGB", (WIDTH, HEIGHT), colour)


def texts_of(found):
    return [text for _, _, text in found]


async def test_labels_that_pass_and_grow_are_one_span_each(tmp_path):
    labels = ["KP47 MXD", "KP47 MXB", "KP41 MXB"]

    def paint(time):
        image, (turn, age) = footage(time / 9), divmod(time, 2)
        if age < 1.4:
            label = write(
                Image.new("RGB", (340, 90), "gold"), (170, 45), labels[int(turn)], 60, anchor="mm"
            )
            image.paste(
                ImageOps.scale(label, 0.35 + 0.3 * age),
                (round(60 + 150 * age), round(60 + 110 * age)),
            )
        return image

    found = await spans(film(tmp_path / "a.mp4", paint, 6))
    assert texts_of(found) == labels
    for turn, (start, end, _) in enumerate(found):
        assert (start, end) == pytest.approx((2 * turn, 2 * turn + 1.4), abs=0.3)


async def test_a_shaking_sign_is_one_span(tmp_path):
    shakes = np.random.default_rng(0).integers(-4, 5, (100, 2))

    def paint(time):
        return write(
            plain("green"), shakes[round(time * 25)] + (200, 150), "Harbour Road", fill="white"
        )

    assert await spans(film(tmp_path / "a.mp4", paint, 4)) == [(0, 4, "Harbour Road")]


async def test_text_as_bright_as_its_background(tmp_path):
    def paint(time):
        return write(
            plain((84, 94, 108)), (150, 150), "TANK 5 LOW" * (1 <= time < 3), 44, (215, 40, 40)
        )

    assert await spans(film(tmp_path / "a.mp4", paint, 4)) == [(1, 3, "TANK 5 LOW")]


async def test_a_lone_digit_is_never_stale(tmp_path):
    def paint(time):
        image = footage(time)
        ImageDraw.Draw(image).rectangle((20, 20, 130, 54), "navy")
        ImageDraw.Draw(image).rectangle((150, 20, 184, 54), "white")
        write(image, (30, 24), "HOME", 24, "white")
        return write(image, (167, 37), "174"[int(time / 2)], 26, anchor="mm")

    expected = [(0, 2, "1"), (0, 6, "HOME"), (2, 4, "7"), (4, 6, "4")]
    assert await spans(film(tmp_path / "a.mp4", paint, 6)) == expected


async def test_a_clock_that_jumps_to_the_edge_keeps_no_old_digit(tmp_path):
    stamps = ["2031-02-07 11:58:03", "2031-02-07 12:06:24", "2031-02-07 12:06:25"]

    def paint(time):
        return subtitle(plain("grey"), stamps[int(time)], (320, 40 if time < 1 else 12))

    found = await spans(film(tmp_path / "a.mp4", paint, 3))
    assert found == [(second, second + 1, stamp) for second, stamp in enumerate(stamps)]


async def test_a_small_clock_over_leaves_in_the_wind_shows_every_second(tmp_path):
    leaves = np.random.default_rng(0).integers(60, 200, (HEIGHT // 2, WIDTH, 3), np.uint8)

    def paint(time):
        swayed = np.roll(leaves, round(3 * np.sin(5 * time)), axis=1)[:, : WIDTH // 2]
        image = Image.fromarray(swayed).resize((WIDTH, HEIGHT))
        return subtitle(image, f"Tue 13:25:5{5 + int(time)}", (120, 40), 18)

    found = await spans(film(tmp_path / "a.mp4", paint, 5))
    assert found == [(second, second + 1, f"Tue 13:25:5{5 + second}") for second in range(5)]


async def test_characters_that_turn_from_white_to_black_split_no_line(tmp_path):
    text, font = "Loading Bay 04", ImageFont.load_default(30)

    def paint(time):
        image, edge = plain((40, 40, 40)), 100 + 120 * time
        lefts = [200 + font.getlength(text[:at]) for at in range(len(text))]
        bright = max([left for left in lefts if left < edge], default=0) if edge < 430 else WIDTH
        ImageDraw.Draw(image).rectangle((0, 0, bright, HEIGHT), (210, 210, 210))
        for left, char in zip(lefts, text, strict=True):
            write(image, (left, 150), char, 30, "black" if left < bright else "white")
        return image

    assert await spans(film(tmp_path / "a.mp4", paint, 4)) == [(0, 4, text)]


async def test_a_sign_that_passes_behind_a_caption_does_not_join_it(tmp_path):
    def paint(time):
        image = write(plain("steelblue"), (640 - 110 * time, 298), "BAKERY", 28, "gold")
        ImageDraw.Draw(image).rectangle((0, 290, 330, 340), "black")
        return write(image, (30, 298), "MAYOR OPENS BRIDGE", 28, "white")

    found = await spans(film(tmp_path / "a.mp4", paint, 5))
    assert [span for span in found if "MAYOR" in span[2]] == [(0, 5, "MAYOR OPENS BRIDGE")]


async def test_a_watermark_is_one_span(tmp_path):
    def paint(time):
        image = footage(time, int(time / 2))
        return Image.blend(image, write(image.copy(), (420, 30), "harbour news", 28, "white"), 0.55)

    assert await spans(film(tmp_path / "a.mp4", paint, 8)) == [(0, 8, "harbour news")]


async def test_a_ticker_that_loops_gives_each_word_once_a_turn(tmp_path):
    news = "Ferries run again * Market moves to Friday * "

    def paint(time):
        return write(plain("navy"), (WIDTH - 160 * time, 310), news * 3, 26, "white")

    found = " ".join(texts_of(await spans(film(tmp_path / "a.mp4", paint, 15))))
    assert [found.count(word) for word in ("Ferries", "again", "Market", "Friday")] == [3] * 4


async def test_a_page_scrolled_in_jumps_gives_each_line_once(tmp_path):
    verbs, things = ["Check", "Clean", "Order", "Count"], ["lamps", "ropes", "tiles", "pumps"]
    lines = [f"{verb} the {thing} on deck" for thing in things for verb in verbs]
    whole = page(*lines, size=(WIDTH, 900))

    def paint(time):
        top = 150 * int(time)
        return whole.crop((0, top + 10, WIDTH, top + 10 + HEIGHT))

    assert sorted(texts_of(await spans(film(tmp_path / "a.mp4", paint, 4)))) == sorted(lines)


@pytest.mark.parametrize(
    "options", ["-c:v mjpeg -q:v 6", "-vf scale=480:360,setsar=4/3"], ids=["MJPEG", "anamorphic"]
)
async def test_a_change_of_one_character_is_on_its_frame_after_transcoding(tmp_path, options):
    cues = [(0.2, 1.32, "Wait for me at gate 6"), (1.32, 2.44, "Wait for me at gate 8")]
    first = film(tmp_path / "a.mp4", subtitled(cues), 3)
    assert await spans(converted(first, options, "b.mkv")) == cues


async def test_subtitles_may_stand_anywhere_and_hold_a_wide_space(tmp_path):
    cues = [
        ("Where is everyone?", (320, 315)),
        ("Over here.", (530, 315)),
        ("And up here.", (130, 60)),
        ("Good.     Now stay.", (320, 315)),
    ]

    def paint(time):
        return subtitle(footage(time), *cues[int(time)])

    found = await spans(film(tmp_path / "a.mp4", paint, 4), preset="subtitles")
    assert found == [(n, n + 1, " ".join(text.split())) for n, (text, _) in enumerate(cues)]


async def test_roll_up_captions_are_subtitles(tmp_path):
    lines = ["THE ROAD IS CLOSED", "UNTIL NEXT MONDAY", "SO TAKE THE TRAIN"]

    def paint(time):
        image, rolled = footage(time), time // 1.6 + min(time % 1.6 / 0.3, 1) - 1
        for row, line in enumerate(lines):
            if row <= time // 1.6:
                subtitle(image, line, (320, 325 + 34 * (row - max(rolled, 0))))
        return image

    assert texts_of(await spans(film(tmp_path / "a.mp4", paint, 4.8), preset="subtitles")) == lines


async def test_a_colour_that_sweeps_over_a_cue_does_not_split_it(tmp_path):
    text, style = "Row the boat across the bay", {"stroke_width": 2, "anchor": "mm"}

    def paint(time):
        image, sung = (
            write(footage(time), (320, 315), text, 28, ink, stroke_fill="black", **style)
            for ink in ("white", "deepskyblue")
        )
        image.paste(sung.crop((0, 0, round(130 + 130 * time), HEIGHT)))
        return image

    assert await spans(film(tmp_path / "a.mp4", paint, 3), preset="subtitles") == [(0, 3, text)]


async def test_ignored_regions_give_no_text_in_video_or_stills(tmp_path):
    def paint(time):
        return subtitle(
            subtitled([(1, 3, "Keep this line")])(time), f"09:41:0{time:.0f}", (560, 30)
        )

    corner = 0.7, 0, 0.3, 0.2
    found = await spans(film(tmp_path / "a.mp4", paint, 4), ignore=corner)
    assert found == [(1, 3, "Keep this line")]
    assert [frame.text for frame in await records(paint(2), ignore=corner)] == ["Keep this line"]
