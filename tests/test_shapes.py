import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.settings.ocr import DetectorGears, RecognizerGears
from stages.devices.cores import usable_cores
from stages.ocr.recognition import Recognition, logical_order
from stages.shapes.gearbox import Layout, Tile
from stages.shapes.gears import Gear, Gears, Size, grid
from stages.task import Part

sides = st.lists(st.integers(2, 40).map(lambda n: 32 * n), min_size=1, max_size=4, unique=True).map(
    sorted
)


@given(sides, sides, st.integers(1, 3000), st.integers(1, 3000))
def test_tiles_fit_their_gear_and_cover_the_sample(heights, widths, height, width):
    gears = Gears(grid(heights, widths), squeeze=0.1, overlap=128)
    layout = gears.lay_out(Size(height, width))
    assert Gear(1, *layout.cell) in gears.all
    assert 0.9 * height <= layout.size.height <= height
    covered = np.zeros(layout.size, bool)
    for tile in layout.tiles:
        assert 0 < tile.height <= layout.cell.height
        assert 0 < tile.width <= layout.cell.width
        covered[tile.top : tile.top + tile.height, tile.left : tile.left + tile.width] = True
    assert covered.all()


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
