import os
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamocr import ConfigError, Pipeline
from streamocr.pipeline.config.loading import assignment, load_settings
from streamocr.pipeline.config.paths import preset_names
from streamocr.pipeline.config.settings import Settings
from streamocr.pipeline.sinks.text import clock

ALIAS_BOMB = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))
ALIAS_CHAIN = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(400))


@pytest.fixture
def config(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "my.yaml").write_bytes(text.encode(encoding))
        return tmp_path / "my.yaml"

    return save


def test_flag_then_variable_then_file_then_default(config, monkeypatch):
    path = config("workers: 3\nslots: 3\nqueue_size: 3\nvideo: {sweep: 3, min_score: 0.3}")
    monkeypatch.setenv("STREAMOCR_WORKERS", "4")
    monkeypatch.setenv("STREAMOCR_SLOTS", "4")
    monkeypatch.setenv("STREAMOCR_VIDEO__SWEEP", "4")
    monkeypatch.setenv("STREAMOCR_ROI", "0,0,1,0.5")
    monkeypatch.setenv("STREAMOCR_SERVICE_HOST", "set by a cluster")
    settings = Pipeline(path, workers=5).settings
    assert (settings.workers, settings.slots, settings.queue_size) == (5, 4, 3)
    assert (settings.video.sweep, settings.video.min_score, settings.video.min_duration) == (
        4,
        0.3,
        0.2,
    )
    assert settings.roi == ((0, 0, 1, 0.5),)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "detector:\n  treshold: 0.2",
            "unknown key 'detector.treshold'; the nearest is 'detector.threshold'",
        ),
        ("sweep: 2", "the nearest is 'video.sweep'"),
        ("inputs:\n  - {input: a, rio: 1}", "the nearest is 'inputs.roi'"),
        ("workers: many", "workers: Input should be a valid integer"),
        ("workers: 2\nworkers: 3", "line 2: 'workers' is given twice"),
        ("video:\n\tsweep: 2", "line 2: found character that cannot start any token: indent with"),
        ("inputs: [a, {input: b, start: soon}]", "inputs[1].start: a time is"),
        (r'inputs: "C:\Users\me"', "Windows path in single quotes"),
        (r'inputs: "scans\new"', "use single quotes for a path"),
        (r"inputs: C:\scans", "no Windows drives"),
        ("inputs: *.png", "quote a value that starts with *"),
        ("inputs: [{input: a,b.png}]", "quote a value that holds a comma"),
        ("models: !env MODELS", "tags are not supported"),
        ("video: &loop {sweep: *loop}", "recursive"),
        ("#" * 1_000_001, "1,000,000 bytes at most"),
        ("inputs: [" + "a," * 400_000 + "]", "more than 100,000 values"),
        (ALIAS_BOMB, "with aliases written out"),
        (f"inputs: [&a {'x' * 500_000}{', *a' * 90_000}]", "with aliases written out"),
        (ALIAS_CHAIN, "unknown key 'a0'"),
        ("roi: [0.5, 0.5, 100, 100]", "all pixels or all fractions"),
        ("start: 5\nend: 2", "end must come after start"),
        ("language: klingon", "choose from"),
        ("detector: {gears: {widths: [100]}}", "multiple of 32"),
        ("just words", "dictionary"),
        ("[" * 40, "nested too deeply"),
        ("[" * 900_000, "nest"),
        ("language:\xa0no\nslots: 2", "no-break"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_names_the_file_and_the_cause(config, text, message):
    with pytest.raises(ConfigError, match=r"my\.yaml") as raised:
        Pipeline(config(text))
    assert message in str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_save_and_type_it(config, encoding):
    text = "# é\r\nlanguage:\tno\t\r\nstart: 00:01:30.5\r\nroi: 10, 20, 30, 40\r\nvideo:\r\n"
    settings = Pipeline(config(text, encoding)).settings
    assert (settings.language, settings.start, settings.roi) == ("no", 90.5, ((10, 20, 30, 40),))


def test_paths_are_relative_to_the_file(config, tmp_path):
    settings = Pipeline(config("inputs: scans\noutputs: [out.jsonl]")).settings
    assert (settings.inputs[0].input, settings.outputs) == (
        str(tmp_path / "scans"),
        (tmp_path / "out.jsonl",),
    )


def test_paths_as_people_type_them(config, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/ann")
    monkeypatch.chdir(tmp_path.parent)
    config("models: ../m\ninputs: [~/a.png, 'scans\\b.png', '~$c.png', 2024, '-', rtsp://cam/1]")
    settings = Pipeline(f"{tmp_path.name}/my.yaml", cache_dir="~/cache").settings
    assert [entry.input for entry in settings.inputs] == [
        "/home/ann/a.png",
        *(f"{tmp_path.name}/{name}" for name in ("scans/b.png", "~$c.png", "2024")),
        "-",
        "rtsp://cam/1",
    ]
    assert os.fspath(settings.models) == f"{tmp_path.name}/../m"
    assert settings.cache_dir == Path("/home/ann/cache")


@pytest.mark.parametrize("name", ["0x10", "010", "1_000", "1e3", "12:30", "1.10", "off"])
def test_text_that_yaml_would_read_as_a_number_stays_text(config, name):
    assert Pipeline(config(f"inputs: [{{input: a, name: {name}}}]")).settings.inputs[0].name == name


def test_entries_can_share_options_through_an_alias(config):
    text = "inputs:\n- &first {input: a, start: 5, end: 9}\n- {<<: *first, input: b, end: 7}"
    second = Pipeline(config(text)).settings.inputs[1]
    assert (Path(second.input).name, second.start, second.end) == ("b", 5, 7)


@pytest.mark.parametrize(
    "text",
    [
        "rtsp://admin:hunter2@cam/1",
        "roi: rtsp://admin:hunter2@cam/1",
        "start: srt://cam:9000?passphrase=hunter2",
        "rtsp://admin:hunter2@cam/1: gate",
        "inputs:\n- rtsp://admin:hunter2@cam/1:\n    name: gate",
        "inputs: [{input: rtsp://admin:a,hunter2@cam/1}]",
        "inputs: [{input: 'rtsp://admin:hunter2@cam/1', start: 5, end: 2}]",
        "inputs: 'rtsp://admin:hunter2@cam/1",
        "service: hunter2",
        "service:\n  token hunter2",
        "service:\n  tokn: hunter2",
        "service:\n  port: 80\n   token hunter2",
        "service: {token:hunter2}",
        "service: {token: [hunter2]}",
        "service: {token: *hunter2}",
        "service: {token: !hunter2 }",
    ],
)
def test_no_complaint_repeats_a_secret(config, text):
    attempts = (lambda: Pipeline(config(text)), lambda: assignment(text.replace(": ", "=", 1)))
    for attempt in attempts:
        with pytest.raises(ConfigError) as raised:
            attempt()
        assert "hunter2" not in f"{raised.value} {raised.value.__cause__}"


KEYS = [*Settings.model_fields, "input", "name", "preset", "gears", "widths", "sweep", "<<"]
SCRAPS = [*":,-[]{}#&*!|>'\"%@~.\\/\t\n\0 0159e", ": ", "\n  ", "\n- ", "nan", "&a ", "*a", "é"]
VALUES = st.lists(st.sampled_from(SCRAPS) | st.sampled_from(KEYS), max_size=8).map("".join)


@given(st.lists(st.tuples(st.sampled_from(KEYS), VALUES), max_size=3), st.binary(max_size=2))
def test_any_file_gives_settings_or_a_config_error(tmp_path_factory, entries, tail):
    path = tmp_path_factory.getbasetemp() / "fuzzed.yaml"
    path.write_bytes("".join(f"{key}: {value}\n" for key, value in entries).encode() + tail)
    with suppress(ConfigError):
        settings = load_settings(path, {})
        assert Settings.model_validate(settings.model_dump()) == settings


@given(st.lists(st.sampled_from(KEYS), max_size=3).map(".".join), VALUES | st.text())
def test_any_assignment_gives_settings_or_a_config_error(key, value):
    with suppress(ConfigError):
        assert isinstance(load_settings(None, assignment(f"{key}={value}")), Settings)


NUMBERS = st.sampled_from(["0", "1", "0.5", "30", "-1", "1e999", "nan", "", " 7 ", "x", "1,"])


@given(st.lists(NUMBERS, min_size=3, max_size=5).map(",".join))
def test_any_region_is_sound_or_refused(text):
    with suppress(ConfigError):
        ((x, y, width, height),) = load_settings(None, {"roi": [text]}).roi
        assert [x, y, width, height] == [float(part) for part in text.split(",")]
        assert min(x, y) >= 0 < min(width, height) <= max(x, y, width, height) < 1e999


@given(st.lists(NUMBERS, min_size=1, max_size=4).map(":".join))
def test_any_time_is_sound_or_refused(text):
    with suppress(ConfigError):
        assert 0 <= load_settings(None, {"start": text}).start < 1e999


@given(st.integers(0, 10**9))
def test_a_time_reads_back_as_it_is_shown(millis):
    start = load_settings(None, {"start": clock(millis / 1000)}).start
    assert start == pytest.approx(millis / 1000, abs=1e-6)


def test_presets_are_valid_and_each_changes_something():
    assert {"subtitles", "slides", "camera"} <= set(preset_names())
    assert all(Pipeline(name).settings != Pipeline().settings for name in preset_names())
    with pytest.raises(ConfigError, match=r"presets are .*subtitles"):
        Pipeline("subtitels")


def test_assignments():
    settings = Pipeline(**assignment("recognizer.gears.widths=[640, 320]")).settings
    assert settings.recognizer.gears.widths == (320, 640)
    with pytest.raises(ConfigError, match="KEY=VALUE"):
        assignment("workers")
