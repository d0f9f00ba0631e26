"""The forms that the OCR models take on a CPU."""

import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import openvino as ov
import pytest

from streamocr import ModelError, Pipeline, SetupError
from streamocr.pipeline.config.ocr import DetectorGears, RecognizerGears
from streamocr.stages.devices.openvino import conversion, graphs
from streamocr.stages.devices.openvino.rounding import Code, Moments, rounded
from streamocr.stages.devices.openvino.tuning import tuned
from streamocr.stages.models import calibration
from streamocr.stages.models.find import find_model
from streamocr.stages.models.prepare import prepare_model
from support import SAMPLES, page, records, texts

GEARS = {"detector": DetectorGears, "recognizer": RecognizerGears}


@pytest.fixture
def prepared(tmp_path):
    def prepare(role):
        source, gears = find_model(role, "small", None), GEARS[role]().build()
        return prepare_model(source, role, gears, pixel_type="uint8", cache=tmp_path, threshold=0.3)

    return prepare


@pytest.fixture
def few_pictures(monkeypatch):
    lessons, exam = calibration.batches("detector")
    monkeypatch.setattr(calibration, "batches", lambda *_: (lessons[:4], exam[:2]))


def is_int8(model):
    return "FakeQuantize" in model.path.read_text()


@pytest.mark.parametrize(("role", "height"), [("detector", 96), ("recognizer", 48)])
def test_tuning_changes_no_result(prepared, role, height):
    path = prepared(role).path
    image = np.array(page("Tinted 42", paper="gold", ink="navy"))
    pixels = np.array([image[30 : 30 + height, left : left + 256] for left in (0, 20)])
    graph = tuned(graphs.read(path))
    assert not graphs.nodes_of(graph, "ConvolutionBackpropData")
    assert len(graphs.nodes_of(graph, "Softmax")) <= 2  # those of attention
    expected, got = (graphs.compiled(ov.Core(), it, 1).infer(pixels) for it in (path, graph))
    for one, other in zip(expected.to_tuple(), got.to_tuple(), strict=True):
        assert (one.shape, one.dtype) == (other.shape, other.dtype)
        assert np.allclose(one, other, atol=0.01)


def test_rounding_keeps_to_seven_bits_and_beats_the_nearest_integers():
    chance = np.random.default_rng(0)
    patches = chance.normal(size=(2000, 6)) @ chance.normal(size=(6, 32)) + 1
    kernel, seen = chance.normal(size=(16, 32, 1, 1)), Moments.empty(32)
    seen.add(patches)
    code = Code.covering(patches.min(axis=0), patches.max(axis=0), padded=False)
    weights, scales, bias = rounded(kernel, code, seen)
    assert int(np.abs(weights).max()) * 255 * 2 < 2**15

    integers, exact = (patches - code.origin) / code.step, patches @ kernel[..., 0, 0].T
    nearest = np.rint(kernel[..., 0, 0] * code.step / scales[:, None])
    error = integers @ weights[..., 0, 0].T * scales + bias - exact
    assert np.allclose(error.mean(axis=0), 0, atol=1e-6)
    assert error.std() < (integers @ nearest.T * scales - exact).std(axis=0).mean() / 1.5


@pytest.mark.usefixtures("few_pictures")
def test_starts_at_the_same_time_quantise_once_and_say_so(prepared, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("streamocr"), "propagate", True)
    model = prepared("detector")
    with caplog.at_level(logging.INFO, "streamocr"), ThreadPoolExecutor(3) as pool:
        made = list(pool.map(lambda _: conversion.converted(model, "auto", tmp_path, 1), range(3)))
    assert made == made[:1] * 3
    assert is_int8(made[0])
    assert caplog.text.count("this is done once") == caplog.text.count("agrees with fp32") == 1


@pytest.mark.usefixtures("few_pictures")
def test_a_model_that_int8_spoils_stays_in_floats_or_is_refused(prepared, tmp_path, monkeypatch):
    monkeypatch.setattr("streamocr.stages.devices.openvino.rounding.LARGEST_WEIGHT", 1)
    model = prepared("detector")
    assert not is_int8(conversion.converted(model, "auto", tmp_path, 1))
    with pytest.raises(ModelError, match="too little"):
        conversion.converted(model, "int8", tmp_path, 1)


def test_another_scripts_recogniser_is_not_quantised(flat_models, tmp_path):
    graph = onnx.load(find_model("recognizer", str(flat_models), None))
    for entry in graph.metadata_props:
        entry.value = entry.value.replace("的", "한")
    onnx.save(graph, tmp_path / "rec.onnx")
    gears = RecognizerGears().build()
    model = prepare_model(
        tmp_path / "rec.onnx", "recognizer", gears, pixel_type="uint8", cache=tmp_path
    )
    assert not is_int8(conversion.converted(model, "auto", tmp_path, 1))


async def test_the_default_reads_what_fp32_reads():
    inputs = [SAMPLES / "receipt.png", page("Grey on grey 1961", paper="#999", ink="#777")]
    quick, exact = await records(inputs), await records(inputs, {"precision": "fp32"})
    assert list(map(texts, quick)) == list(map(texts, exact))
    assert texts(quick[1]) == ["Grey on grey 1961"]


async def test_a_picture_reads_the_same_in_any_company():
    others = [page(f"Neighbour {n}", "of like length", size=(300 + 90 * n, 200)) for n in range(4)]
    (alone,) = await records(SAMPLES / "receipt.png", {"streams": 1, "threads": 1})
    assert (await records([*others[:2], SAMPLES / "receipt.png", *others[2:]]))[2] == alone


async def test_the_cpu_refuses_fp16():
    with pytest.raises(SetupError, match="fp16 is for GPUs"):
        await Pipeline(device="cpu", precision="fp16").__aenter__()
