import pytest

from pipeline import ConfigError, Pipeline
from pipeline.config import assignment, preset_names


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
        ("video:\n\tsweep: 2", "line 2"),
        ("roi: [0.5, 0.5, 100, 100]", "all pixels or all fractions"),
        ("start: 5\nend: 2", "end must come after start"),
        ("language: klingon", "choose from"),
        ("detector: {gears: {widths: [100]}}", "multiple of 32"),
        ("just words", "dictionary"),
        ("[" * 5000, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_names_the_file_and_the_cause(config, text, message):
    with pytest.raises(ConfigError, match=r"my\.yaml") as raised:
        Pipeline(config(text))
    assert message in str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_save_and_type_it(config, encoding):
    text = "# é\r\nlanguage: no\r\nstart: 00:01:30.5\r\nroi: 10, 20, 30, 40\r\nvideo:\r\n"
    settings = Pipeline(config(text, encoding)).settings
    assert (settings.language, settings.start, settings.roi) == ("no", 90.5, ((10, 20, 30, 40),))


def test_paths_are_relative_to_the_file(config, tmp_path):
    settings = Pipeline(config("inputs: scans\noutputs: [out.jsonl]")).settings
    assert (settings.inputs[0].input, settings.outputs) == (
        str(tmp_path / "scans"),
        (tmp_path / "out.jsonl",),
    )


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
