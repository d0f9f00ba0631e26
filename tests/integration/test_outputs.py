"""What `streamocr run` writes, and what it must never write over."""

import json
import os
import pty
import select
import shutil
import signal
import subprocess
import time
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from cameras import PASSWORD, Cameras, clock_film
from streamocr import Frame, Line, SetupError, Word
from streamocr.pipeline.cli.planning import RunOptions, planned
from streamocr.pipeline.config.loading import load_settings
from streamocr.pipeline.sinks.overlay import LINE_COLOUR, WORD_COLOUR, Overlay
from streamocr.pipeline.sources.inputs import Source
from support import COMMAND, SAMPLES, page, streamocr

RECEIPT, TRAIN = SAMPLES / "receipt.png", SAMPLES / "train.mp4"


@pytest.fixture(autouse=True)
def scans(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scans").mkdir()
    page("Alpha").save(tmp_path / "scans/a.png")
    return tmp_path / "scans"


def sources(inputs, output, overwrite=True):
    settings = load_settings(None, {"outputs": [output]})
    options = RunOptions(None, overwrite, updates=False, stats=False, retry=False)
    with planned(inputs, settings, set(), options) as plan:
        return [source.name for source in plan.sources()]


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize("named", ["scans/a.png", "scans", "scans/*.png", "**/a.*"])
@pytest.mark.parametrize("content", [RECEIPT.read_bytes(), b"damaged"], ids=["whole", "damaged"])
def test_no_link_makes_an_input_an_output(scans, link, named, content):
    (scans / "a.png").write_bytes(content)
    link(scans / "a.png", "out.txt")
    with pytest.raises(SetupError, match="both an input and an output"):
        sources([named], "out.txt")


@pytest.mark.parametrize("named", ["scans", "scans/../scans/picture.csv"])
def test_a_picture_with_an_outputs_suffix_is_still_an_input(scans, named):
    shutil.copy(RECEIPT, scans / "picture.csv")
    with pytest.raises(SetupError, match="both an input and an output"):
        sources([named], "scans/picture.csv")


def test_an_earlier_output_in_an_input_folder_is_replaced_and_not_read(scans):
    (scans / "out.csv").write_text("source,page")
    assert sources(["scans"], "scans/out.csv") == ["scans/a.png"]


@pytest.mark.parametrize(("stream", "named"), [("stdin", ["-", "-oa.txt"]), ("stdout", ["a.txt"])])
def test_a_redirected_stream_is_no_way_round(stream, named):
    shutil.copy(RECEIPT, "a.txt")
    with open("a.txt", "ab+") as file:  # noqa: PTH123
        command = [COMMAND, "run", "--overwrite", *named]
        result = subprocess.run(command, stderr=subprocess.PIPE, **{stream: file})
        assert (result.returncode, file.seek(0), file.read()) == (2, 0, RECEIPT.read_bytes())


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("nowhere/out.txt", "there is no folder"),
        ("x" * 300 + ".txt", "name too long"),
        ("folder.txt", "Is a directory"),
        ("dangling.txt", "No such file"),
        ("nowhere/out.db", "there is no folder"),
    ],
    ids=lambda value: value[:15],
)
def test_an_unwritable_output_fails_before_the_work(tmp_path, output, cause):
    (tmp_path / "folder.txt").mkdir()
    (tmp_path / "dangling.txt").symlink_to("nowhere/out.txt")
    with pytest.raises(SetupError, match=cause):
        sources(["scans"], output)


def shows(path, colour, points):
    pixels = np.asarray(Image.open(path))
    near = (pixels[max(y - 2, 0) : y + 3, max(x - 2, 0) : x + 3] for x, y in points)
    return all((patch == colour).all(axis=2).any() for patch in near)


def test_words_are_drawn_inside_their_line(scans):
    word = Word("a", 1, ((20, 20), (40, 20), (40, 40), (20, 40)))
    line = Line("a", 1, ((9, 9), (90, 9), (90, 50), (9, 50)), (word,))
    with closing(Overlay(scans)) as overlay:
        overlay.write(Source("../..", scans / "a.png"), Frame("../..", 0, None, 560, 200, (line,)))
    assert shows(scans / "input.boxes.png", WORD_COLOUR, word.box)


def test_overlays(scans):
    (scans / "sub").mkdir()
    for name in ("sub/a.png", "b c.png", "b\x1bc.png"):
        page("Two words").save(scans / name)
    page("Page one").save(scans / "book.pdf", save_all=True, append_images=[page("Page two")] * 2)
    (boxes := scans / "boxes").mkdir()
    page("Mine").save(theirs := boxes / "scans_a.png.boxes.png")  # the user's, whatever its name
    before = theirs.read_bytes()
    shutil.copy(TRAIN, "train.mp4")
    arguments = ["run", "scans", "train.mp4", "--overlay", boxes, "--pages=1,3"]
    assert "--overwrite" in streamocr(*arguments).stderr
    first, again = (streamocr(*arguments, "--overwrite") for _ in range(2))
    assert (first.returncode, again.returncode, again.stdout) == (0, 0, first.stdout)
    assert theirs.read_bytes() == before
    names = [
        "scans_a.png~",
        "scans_b_c.png",
        "scans_b_c.png~2",
        "scans_book.pdf",
        "scans_book.pdf~page0003",
        "scans_boxes_scans_a.png.boxes.png",
        "scans_sub_a.png",
        *(f"train.mp4~00-00-0{at}" for at in ("1.200", "2.900", "4.300", "5.400")),
    ]
    drawn = [boxes / f"{name}.boxes.png" for name in names]
    assert set(boxes.iterdir()) == {theirs, *drawn}
    for path, record in zip(drawn, map(json.loads, first.stdout.splitlines()), strict=True):
        for line in record.get("lines", [record]):
            assert shows(path, LINE_COLOUR, line["box"])
    assert "both an input and" in streamocr("run", drawn[0], "--overlay", boxes).stderr


def test_a_terminal_shows_cameras_beside_files_with_their_gaps(tmp_path):
    films = {"gate": clock_film(tmp_path / "gate.mp4", 2)}
    ours, theirs = pty.openpty()
    shown, deadline = b"", time.monotonic() + 120

    def wait_for(*texts):
        nonlocal shown
        while not all(text in shown for text in texts):
            assert run.poll() is None, run.stderr.read()
            assert time.monotonic() < deadline, shown
            shown += os.read(ours, 4096) if select.select([ours], [], [], 1)[0] else b""

    with Cameras(tmp_path, films) as cameras:
        inputs = [
            {"input": cameras.url("gate"), "roi": [0, 0.7, 1, 0.3]},
            {"input": cameras.url("gate"), "roi": [0, 0, 1, 0.3], "name": "clock"},
            "scans",
        ]
        (tmp_path / "job.yaml").write_text(json.dumps({"inputs": inputs}))
        command = [COMMAND, "run", "--config", "job.yaml"]
        with subprocess.Popen(command, stdout=theirs, stderr=subprocess.PIPE, text=True) as run:
            try:
                wait_for(b"/gate  North gate", b"  clock  12:00:0", b"Alpha")
                cameras.kill()
                warning = run.stderr.readline()
            finally:
                run.send_signal(signal.SIGINT)
            complaints = warning + run.stderr.read()
    os.close(ours)
    os.close(theirs)
    assert run.returncode == 130
    assert "a gap of" in complaints
    assert PASSWORD not in complaints + shown.decode()
