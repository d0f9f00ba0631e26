"""The options of one source, and the store's name for a way of reading."""

import pytest

from streamocr import ConfigError, Pipeline
from streamocr.pipeline.config.options import read_options
from streamocr.pipeline.config.sources import SourceOptions
from streamocr.pipeline.store.reader import queue_for


def options(settings=None, **given):
    return read_options(Pipeline(**settings or {}).settings, SourceOptions(**given))


def queue(settings, **given):
    return queue_for(Pipeline(**settings).settings, options(settings, **given))


def test_an_option_wins_over_the_preset_and_that_over_the_pipeline(tmp_path):
    (preset := tmp_path / "own.yaml").write_text("start: 2\nend: 9\nvideo: {sweep: 2}")
    found = options({"start": 1, "video": {"sweep": 1, "min_score": 0.5}}, preset=preset, end=7)
    assert (found.start, found.end, found.video.sweep, found.video.min_score) == (2, 7, 2, 0.5)
    with pytest.raises(ConfigError, match="end must come after start"):
        options({"start": 5}, end=3)


@pytest.mark.parametrize(
    ("config", "preset", "key"),
    [
        (None, "low-memory", "streams"),
        (None, "detection", "scopes"),
        ("detection", "documents", "detector.megapixels"),
    ],
)
def test_a_preset_that_cannot_apply_to_one_source_is_refused(config, preset, key):
    with pytest.raises(ConfigError, match=f"one source cannot change .*{key}"):
        options({"config": config}, preset=preset)
    assert options({"config": preset}, preset=preset).given.preset == preset


@pytest.mark.parametrize(
    ("settings", "given", "name"),
    [
        ({}, {}, "run 44136fa355b3678a"),
        (
            {"models": "tiny", "language": "de", "detector": {"megapixels": 2}},
            {"pages": "2-", "name": "tail"},
            "run b09aa79f90439e17",
        ),
        (
            {"config": "documents"},
            {"preset": "subtitles", "roi": "0,0.5,1,0.5", "start": 3},
            "run a8ad1ade09b037e1",
        ),
    ],
)
def test_stores_of_format_1_know_their_queues_again(settings, given, name):
    assert queue(settings, **given) == name


def test_what_changes_the_text_makes_another_queue():
    ways = [queue({}), queue({"precision": "fp32"}), queue({}, preset="documents")]
    assert len(set(ways)) == 3
    assert queue({"workers": 1, "streams": 1}) == queue({})
