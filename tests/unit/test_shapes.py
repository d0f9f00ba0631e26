from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamocr.pipeline.config.ocr import DetectorGears, RecognizerGears
from streamocr.pipeline.read.page import ordered_lines
from streamocr.stages.devices.cores import usable_cores
from streamocr.stages.ocr.detection import Detection, View
from streamocr.stages.ocr.geometry import Rect
from streamocr.stages.ocr.order import reading_order
from streamocr.stages.ocr.orientation import ReadLine
from streamocr.stages.ocr.paper import inked_areas
from streamocr.stages.ocr.recognition import Recognition, logical_order
from streamocr.stages.shapes.gearbox import Layout, Tile
from streamocr.stages.shapes.gears import Gear, Gears, Size, Wanted, grid
from streamocr.stages.task import Part

sides = st.lists(st.integers(2, 40).map(lambda n: 32 * n), min_size=1, max_size=4, unique=True).map(
    sorted
)


@given(sides, sides, st.integers(1, 3000), st.integers(1, 3000))
def test_tiles_fit_their_gear_and_cover_the_sample(heights, widths, height, width):
    gears = Gears(grid(heights, widths), overlap=128)
    layout = gears.lay_out(Wanted(height, width, 0.1))
    assert Gear(1, *layout.cell) in gears.all
    assert 0.9 * height <= layout.size.height <= height
    covered = np.zeros(layout.size, bool)
    for tile in layout.tiles:
        assert 0 < tile.height <= layout.cell.height
        assert 0 < tile.width <= layout.cell.width
        covered[tile.top : tile.top + tile.height, tile.left : tile.left + tile.width] = True
    assert covered.all()


@given(st.integers(1, 4000), st.integers(1, 4000))
def test_a_picture_that_fits_a_gear_is_not_tiled_and_takes_no_larger_one_than_it_needs(
    height, width
):
    gears = DetectorGears().build()
    layout = gears.lay_out(Wanted(height, width))
    roomy = [gear for gear in gears.all if gear.height >= height and gear.width >= width]
    assert Gear(1, *layout.cell) in gears.all
    assert (len(layout.tiles) == 1) == bool(roomy)
    assert all(layout.cell.height * layout.cell.width <= gear.pixels for gear in roomy)


@given(sides, sides, st.integers(1, 700), st.integers(1, 700), st.data())
def test_a_line_maps_back_to_where_it_is_however_the_picture_is_tiled(
    heights, widths, height, width, data
):
    picture = np.zeros((2 * (height + 20), 2 * (width + 40), 3), np.uint8)
    picture[:, ::2] = 255  # so that no tile is blank
    layout = Gears(grid(heights, widths), 128).lay_out(Wanted(height + 20, width + 40, 0.1))
    core = np.zeros(layout.size, np.uint8)
    top, left = (data.draw(st.integers(0, side - 12)) for side in layout.size)
    right = data.draw(st.integers(left + 10, layout.size.width))
    core[top : top + 8, left:right] = 1
    parts = []
    for tile in layout.tiles:
        cell = np.ones((1, *layout.cell), np.uint8)  # text in the padding must not count
        cell[0, : tile.height, : tile.width] = core[tile.top :, tile.left :][
            : tile.height, : tile.width
        ]
        parts.append(Part(tile, {"kernel": cell, "score": cell.astype(np.float32)}))
    (quad,) = Detection(0.5, unclip=0).decode(View(picture, 0.5), layout, parts)
    corners = np.array([[left, top], [right, top], [right, top + 8], [left, top + 8]])
    stretch = np.divide(picture.shape[1::-1], layout.size[::-1])
    assert np.allclose(quad / stretch, corners, atol=1.01)


def test_text_that_the_network_dreams_up_on_a_blank_tile_is_dropped():
    layout = Gears(grid([64], [256]), overlap=128).lay_out(Wanted(64, 600))
    everywhere = {"kernel": np.ones((1, 64, 256), np.uint8), "score": np.ones((1, 64, 256))}
    view = View(np.full((64, 600, 3), 255, np.uint8), 1)
    assert not Detection(0.5, 1).decode(view, layout, [Part(t, everywhere) for t in layout.tiles])


@given(st.lists(st.integers(1, 2), min_size=1, max_size=300), st.sampled_from([256, 416, 1280]))
def test_a_long_line_is_joined_from_its_tiles_with_nothing_lost_or_doubled(letters, widest):
    steps = np.array([step for letter in letters for step in (letter, letter, 0)])
    layout = Gears(grid([48], [64, widest]), overlap=192).lay_out(Wanted(48, 8 * len(steps)))
    count = layout.cell.width // 8
    padded, ones = np.pad(steps, (0, count)), np.ones(count)
    parts = [
        Part(tile, {"classes": padded[tile.left // 8 :][:count], "score": ones, "space": 0 * ones})
        for tile in layout.tiles
    ]
    reading = Recognition(["", "a", "b", " "]).decode(None, layout, parts)
    assert reading.text == "".join(" ab"[letter] for letter in letters)
    assert np.allclose(reading.places, (3 * np.arange(len(letters)) + 1) / len(steps))


@given(st.integers(1, 12), st.integers(1, 6), st.floats(-3.14, 3.14), st.randoms())
def test_a_table_is_read_by_rows_at_any_angle(rows, columns, angle, random):
    cell = np.array([[0, 0], [80, 0], [80, 20], [0, 20]])
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    quads = [(cell + np.array([120 * x, 30 * y])) @ turn for y, x in np.ndindex(rows, columns)]
    shuffled = random.sample(range(len(quads)), len(quads))
    order = reading_order([quads[at] for at in shuffled])
    assert [shuffled[at] for at in order] == list(range(len(quads)))


@given(
    st.lists(st.tuples(st.integers(0, 1999), st.integers(0, 199)), max_size=6), st.integers(0, 2)
)
def test_only_blank_paper_is_skipped_and_nothing_is_looked_at_twice(dots, channel):
    picture = np.full((2000, 200, 3), (250, 240, 200), np.uint8)
    for y, x in dots:
        picture[y, x, channel] -= 6
    areas = inked_areas(picture, Rect.of(picture), scale=1)
    assert all(sum(area.holds(Rect(x, y, x + 1, y + 1)) for area in areas) == 1 for y, x in dots)
    assert not any((one & other).area for one, other in combinations(areas, 2))
    assert len(areas) <= len(dots)


def test_the_default_gears_are_within_ascends_limit():
    assert all(len(gears().build().all) <= 100 for gears in (DetectorGears, RecognizerGears))


def test_ctc_collapses_repeats_and_joins_tiles_between_characters():
    def part(left, classes):
        outputs = {"classes": np.array(classes), "score": np.ones(len(classes))}
        return Part(Tile(0, left, 48, 64), outputs | {"space": np.zeros(len(classes))})

    # The tiles place "b" one step apart, on either side of mid-overlap.
    parts = [part(0, [1, 1, 0, 1, 0, 0, 2, 0]), part(32, [0, 2, 0, 0, 3, 3, 1, 0])]
    layout = Layout(Size(48, 96), Size(48, 64), tuple(part.tile for part in parts))
    reading = Recognition(["", "a", "b", " "]).decode(None, layout, parts)
    assert reading.text == "aab a"
    assert np.allclose(np.array(reading.places) * 96, [8, 28, 48, 84], atol=8)


def test_arabic_is_put_in_writing_order_with_its_numbers_intact():
    word = "\u0645\u0631\u062d\u0628\u0627"
    seen = f"12.50 {word[::-1]}"
    assert "".join(seen[at] for at in logical_order(seen)) == f"{word} 12.50"


def test_arabic_rows_and_words_run_from_the_right():
    alphabet = ["", "\u0628", "\u0645", "7", " "]
    classes = np.array([3, 0, 4, 0, 2, 2, 0, 1, 0, 0])
    layout = Layout(Size(48, 80), Size(48, 80), (Tile(0, 0, 48, 80),))
    outputs = {"classes": classes, "score": np.ones(10), "space": np.zeros(10)}
    reading = Recognition(alphabet).decode(None, layout, [Part(layout.tiles[0], outputs)])
    quad = np.array([[0, 0], [80, 0], [80, 20], [0, 20]])
    first, second = ordered_lines(
        [ReadLine(quad + np.array([x, 0]), reading) for x in (0, 200)], True
    )
    assert (first.box[0][0], second.box[0][0]) == (200, 0)
    assert [(word.text, word.box[0][0], word.box[1][0]) for word in second.words] == [
        ("\u0628\u0645", 32, 68),
        ("7", 0, 12),
    ]


@pytest.mark.parametrize(
    ("group", "files", "cores"),
    [
        ("0::/a/b", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        (
            "4:cpu,cpuacct:/docker/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            1,
        ),
    ],
)
def test_container_limits_cap_the_cores(tmp_path, monkeypatch, group, files, cores):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    tree = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (tree | {"proc/self/cgroup": group}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert usable_cores(tmp_path) == cores
