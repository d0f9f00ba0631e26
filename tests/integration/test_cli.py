"""The installed command, run as a user runs it."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import zipfile
from contextlib import suppress

import pytest

from support import COMMAND, SAMPLES, film, streamocr, subtitled

RECEIPT, TRAIN = SAMPLES / "receipt.png", SAMPLES / "train.mp4"


@pytest.fixture(scope="module", autouse=True)
def first_start_is_over():
    """It reports its progress, and some of these tests expect silence."""
    assert streamocr("run", RECEIPT).returncode == 0


def parsed(text):
    return [json.loads(line) for line in text.splitlines()]


def test_a_pipe_gets_json_lines_and_a_failure_sets_the_status():
    result = streamocr("run", RECEIPT, "missing.png", TRAIN, "--stats")
    frame, error, *spans = parsed(result.stdout)
    assert result.returncode == 1
    assert " ".join(frame) == "type source index time width height lines blocks"
    assert (error["type"], error["source"], error["code"]) == ("error", "missing.png", "not_found")
    assert [(span["start"], span["end"]) for span in spans] == [
        (0.4, 2),
        (2.2, 3.6),
        (3.6, 5),
        (5.2, 5.6),
    ]
    for word in ("missing.png", "profile-select", "shape-resolve", "padding waste", "1x48x"):
        assert word in result.stderr


def test_a_terminal_gets_text_and_progress():
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        [COMMAND, "run", RECEIPT, TRAIN], stdout=theirs, stderr=theirs, env=environment
    ) as run:
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert run.returncode == 0
    assert b"Harbour Cafe\r\n" in shown
    assert b"00:00:05.200 - 00:00:05.600  Run!" in shown
    assert b"1 frame" in shown


def test_standard_input():
    result = streamocr("run", "-", input=TRAIN.read_bytes(), text=False)
    assert [record["source"] for record in parsed(result.stdout)] == ["-"] * 4


def test_the_suffix_picks_the_format(tmp_path):
    video = film(
        tmp_path / "a.mp4",
        subtitled([(0.4, 1.2, "Upper line\nLower line"), (1.2, 2, "Alone")]),
        2.4,
    )
    outputs = [f"-o{tmp_path}/out.{suffix}" for suffix in ("srt", "vtt", "txt", "jsonl")]
    result = streamocr("run", video, "--config", "subtitles", "--updates", *outputs)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert (tmp_path / "out.srt").read_text() == (
        "1\n00:00:00,400 --> 00:00:01,200\nUpper line\nLower line\n\n"
        "2\n00:00:01,200 --> 00:00:02,000\nAlone\n\n"
    )
    assert (
        (tmp_path / "out.vtt")
        .read_text()
        .startswith("WEBVTT\n\n00:00:00.400 --> 00:00:01.200\nUpper")
    )
    assert (tmp_path / "out.txt").read_text() == "Upper line\nLower line\nAlone\n"
    assert {r["type"] for r in parsed((tmp_path / "out.jsonl").read_text())} == {
        "open",
        "span",
        "checkpoint",
    }


def test_an_existing_output_survives_unless_the_run_may_and_can_replace_it(tmp_path):
    (output := tmp_path / "out.txt").write_text("precious")
    assert "--overwrite" in streamocr("run", RECEIPT, "-o", output).stderr
    assert streamocr("run", RECEIPT, "-o", output, "--overwrite", "--device", "tpu").returncode == 2
    assert streamocr("run", "typo.png", "-o", output, "--overwrite").returncode == 1
    assert output.read_text() == "precious"
    assert streamocr("run", RECEIPT, "-o", output, "--overwrite").returncode == 0
    assert output.read_text().startswith("Harbour Cafe\nFlat white\t3.20\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing to read"),
        ([RECEIPT, "--set", "worker=2"], "the nearest is 'workers'"),
        ([RECEIPT, "-o", "out.docx"], "the suffix picks the format"),
        ([RECEIPT, "--models", "huge"], "neither a folder nor"),
        ([TRAIN, TRAIN, "-o", "out.srt"], "exactly one video"),
    ],
)
def test_wrong_usage_exits_with_two(tmp_path, arguments, message):
    result = streamocr("run", *arguments, cwd=tmp_path)
    assert (result.returncode, list(tmp_path.iterdir())) == (2, [])
    assert message in result.stderr


def test_inputs_and_outputs_from_a_config_file(tmp_path):
    (tmp_path / "job.yaml").write_text(
        f"inputs:\n  - {RECEIPT}\n"
        f"  - {{input: {TRAIN}, name: train, preset: subtitles, start: 5}}\n"
        "outputs: [out.jsonl]\n"
    )
    assert streamocr("run", "--config", tmp_path / "job.yaml").returncode == 0
    frame, span = parsed((tmp_path / "out.jsonl").read_text())
    assert (frame["type"], span["source"], span["text"]) == ("frame", "train", "Run!")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_first_interrupt_finishes_what_is_in_flight(number):
    command = [COMMAND, "run", *[RECEIPT] * 500]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        first = run.stdout.readline()
        run.send_signal(number)
        frames, complaints = parsed(first + run.stdout.read()), run.stderr.read()
    assert run.returncode == 130
    assert 1 < len(frames) < 500
    assert all(frame == frames[0] for frame in frames)
    assert "finishing" in complaints


def test_interrupts_end_a_run_whose_pipe_is_full():
    long_name = f"{SAMPLES}/{'./' * 1500}train.mp4"  # so that the first frame's records fill it
    command = [COMMAND, "run", long_name, "--fps", "240"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, pipesize=4096
    ) as run:
        run.stdout.read(1)
        run.send_signal(signal.SIGINT)
        assert b"finishing" in run.stderr.readline()
        run.send_signal(signal.SIGINT)
        assert run.wait(60) == 130


def test_flags_win_over_an_inputs_own_options_and_patterns_work_in_any_folder(tmp_path):
    (folder := tmp_path / "scans [2024]").mkdir()
    shutil.copy(RECEIPT, folder)
    (folder / "job.yaml").write_text("inputs: [{input: '*.png', roi: [0, 0.5, 1, 0.5]}]")
    (frame,) = parsed(
        streamocr("run", "--config", folder / "job.yaml", "--roi", "0,0,1,0.25").stdout
    )
    assert [line["text"] for line in frame["lines"]] == ["Harbour Cafe"]


def test_a_reader_that_leaves_causes_no_noise():
    with subprocess.Popen(
        [COMMAND, "run", *[RECEIPT] * 500], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as run:
        run.stdout.readline()
        run.stdout.close()
        assert (run.stderr.read(), run.wait()) == (b"", 141)


def python(program, *arguments):
    command = [
        sys.executable,
        "-c",
        f"import sys; from streamocr.pipeline.cli import main\n{program}",
    ]
    return subprocess.run([*command, *arguments], capture_output=True, text=True)


def test_help_loads_no_heavy_library():
    result = python("try: main()\nfinally: print(*sys.modules)", "run", "--help")
    assert "cuda[:N,...] or ascend[:N,...]" in result.stdout
    assert {"numpy", "cv2", "asyncio", "rich", "fastapi"}.isdisjoint(result.stdout.split())


@pytest.mark.parametrize("library", ["typer", "numpy", "cv2", "openvino"])
def test_an_interrupt_during_imports_ends_quietly(library):
    interrupt = f"event == 'import' and about[0] == '{library}' and os.kill(os.getpid(), 2)"
    program = f"import os; sys.addaudithook(lambda event, about: {interrupt}); main()"
    result = python(program, "run", RECEIPT)
    assert (result.returncode, result.stderr) == (130, "")


def test_the_log_is_shown_as_printable_text():
    result = python(
        "import logging; from streamocr.pipeline.cli.display import show_log; show_log()\n"
        "log = logging.getLogger('streamocr'); log.debug('no'); log.info('%d%% done', 5)\n"
        "log.warning('[red]\\x1b[2J')"
    )
    assert result.stderr == "streamocr: 5% done\nstreamocr: [red]\\x1b[2J\n"


def test_prepare_and_doctor(tmp_path):
    assert streamocr("prepare", "--set", f"cache_dir={tmp_path}").returncode == 0
    assert [len(list(tmp_path.glob(it))) for it in ("graphs/*.onnx", "openvino/*.blob")] == [3, 2]
    report = streamocr("doctor")
    assert report.returncode == 0
    assert all(
        word in report.stdout for word in ("OpenVINO", "gears", "PP-OCRv6_small_rec", "passed")
    )


def test_the_wheel_runs_outside_the_checkout(tmp_path):
    shutil.copytree(
        SAMPLES.parent,
        tmp_path / "source",
        ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"),
    )
    build = [
        sys.executable,
        "-m",
        "build",
        "--wheel",
        "--no-isolation",
        "-o",
        tmp_path,
        tmp_path / "source",
    ]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        modules = {
            f"streamocr/{path.relative_to(SAMPLES.parent)}"
            for top in ("pipeline", "stages")
            for path in (SAMPLES.parent / top).rglob("*.py")
        }
        assert modules | {"streamocr/configs/subtitles.yaml"} <= set(wheel.namelist())
        assert {re.split("[/-]", name)[0] for name in wheel.namelist()} == {"streamocr"}
    for name in ("pipeline", "stages"):  # an app's own modules
        (tmp_path / "site" / f"{name}.py").write_text("raise SystemExit('not these')")
    command = [sys.executable, "-m", "streamocr", "run", TRAIN, "--config", "subtitles"]
    result = subprocess.run(command, cwd=tmp_path / "site", capture_output=True, text=True)
    assert len(parsed(result.stdout)) == 4
