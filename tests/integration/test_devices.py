"""One contract for every back end. TEST_DEVICES=cuda, or ascend:0, runs it on a real card."""

import asyncio
import os

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw, ImageFilter

from networks import LONG_NAME, network, operator, scope
from streamocr import DeviceError, InputError, Pipeline
from support import SAMPLES, page, texts, write

EXAMPLE = SAMPLES.parent / "examples" / "sharpness" / "sharpness.yaml"
RECEIPT = "Harbour Cafe|Flat white|3.20|Almond croissant|2.80|Orange juice|3.50|Total|9.50"


@pytest.fixture(params=os.environ.get("TEST_DEVICES", "cpu onnxruntime emulated").split())
def device(request):
    if request.param != "emulated":
        return request.param
    request.getfixturevalue("emulator")
    return "ascend"


def numbers(*shape, dtype="float32"):
    return np.arange(1, np.prod(shape) + 1).reshape(shape).astype(dtype)


def gears_used(pipeline):
    return [set(each.gears) for each in pipeline.stats().scopes.values()]


async def test_text_is_read_the_same_alone_and_among_others(device):
    pictures = [
        SAMPLES / "receipt.png",
        page("Gate 7", size=(200, 90)),
        write(page("Top", size=(1100, 850)), (900, 780), "Bottom"),  # its averages overflow fp16
        page("A line that is longer than most of the others here", "Short", size=(1500, 150)),
    ]
    async with Pipeline(device=device) as ocr:
        alone = [await ocr.read(picture) for picture in pictures]
        together = await asyncio.gather(*map(ocr.read, pictures * 2))
    assert list(map(texts, alone)) == [
        RECEIPT.split("|"),
        ["Gate 7"],
        ["Top", "Bottom"],
        ["A line that is longer than most of the others here", "Short"],
    ]
    assert list(map(texts, together)) == list(map(texts, alone)) * 2


async def test_several_inputs_take_their_gear_together(device, tmp_path):
    shapes, dims = "data:1,1,40,-1;label:1,-1;mask:-1,-1", "20,20,1,1; 40,40,2,2; 80,60,4,4"
    settings = scope(network(tmp_path, "three_inputs"), shapes, dims)
    requests = [
        {"mask": numbers(side, side), "data": numbers(1, 1, 40, width), "label": numbers(1, labels)}
        for width, labels, side in [(80, 60, 4), (20, 20, 1), (40, 40, 2)] * 8
    ]
    async with Pipeline(device=device, precision="fp32", **settings) as pipeline:
        results = await asyncio.gather(*map(pipeline.infer, requests))
        assert "data:1,1,40,20;label:1,20;mask:1,1" in gears_used(pipeline)[0]
    for request, result in zip(requests, results, strict=True):
        assert_array_equal(result["doubled"], 2 * request["data"], strict=True)
        assert_array_equal(result["counted"], request["label"] + request["mask"].sum(), strict=True)
        assert_array_equal(result["turned"], request["mask"].T, strict=True)


async def test_an_output_has_the_shape_of_the_gear_that_ran_and_its_whole_name(device, tmp_path):
    settings = scope(network(tmp_path, "long_names"), "0:-1,2", "3;64")
    async with Pipeline(device=device, **settings) as pipeline:
        large, padded = [await pipeline.infer(numbers(rows, 2)) for rows in (64, 2)]
    assert list(large) == [LONG_NAME]
    assert_array_equal(large[LONG_NAME], numbers(64, 2).T, strict=True)
    assert padded[LONG_NAME].tolist() == [[1, 3, 0], [2, 4, 0]]


async def test_requests_share_a_batch_and_each_gets_its_own_row(device, tmp_path):
    settings = scope(network(tmp_path, "rows"), "x:-1,2", "1;4", batched=True)
    async with Pipeline(device=device, batch_deadline=10, **settings) as pipeline:
        results = await asyncio.gather(*(pipeline.infer([n, 9.0]) for n in range(8)))
        assert gears_used(pipeline) == [{"x:4,2"}]
    assert [result["y"].tolist() for result in results] == [[-n, -9] for n in range(8)]


async def test_one_gear_is_a_static_model(device, tmp_path):
    async with Pipeline(device=device, **scope(network(tmp_path, "rows"), "x:1,-1", "3")) as one:
        assert (await one.infer(numbers(1, 2)))["y"].tolist() == [[-1, -2, 0]]


@pytest.mark.parametrize("shape", ["x:1~8,2~16", "x:-1,-1", None])
async def test_a_range_takes_each_shape_as_it_is(device, tmp_path, shape):
    async with Pipeline(device=device, **scope(network(tmp_path, "rows"), shape)) as pipeline:
        for tensor in (numbers(1, 2), numbers(8, 16), numbers(3, 5)):
            assert_array_equal((await pipeline.infer(tensor))["y"], -tensor, strict=True)


async def test_an_output_may_take_its_shape_from_the_data(device, tmp_path):
    async with Pipeline(device=device, **scope(network(tmp_path, "non_zero"), "x:1~9")) as pipeline:
        results = [await pipeline.infer(x) for x in ([0.0, 5, 0, 7], [0.0, 0], [1.0])]
    assert [result["at"].tolist() for result in results] == [[[1, 3]], [[]], [[0]]]


async def test_tensors_that_do_not_fit_cost_only_their_own_result(device, tmp_path):
    settings = scope(network(tmp_path, "rows"), "x:-1,2", "2;4")
    wrong = {
        "no gear holds x:5,2": numbers(5, 2),
        "takes x:-1,2, not x:2,3": numbers(2, 3),
        "inputs are": {"z": numbers(2, 2)},
        "takes float32, not complex": numbers(2, 2, dtype="complex64"),
    }
    async with Pipeline(device=device, **settings) as pipeline:
        for complaint, request in wrong.items():
            with pytest.raises(InputError, match=complaint):
                await pipeline.infer(request)
        assert_array_equal((await pipeline.infer(numbers(4, 2)))["y"], -numbers(4, 2))


async def test_an_operator_with_an_exact_shape(device):
    ports = {"x1": "float32", "x2": "float32"}, {"y": "float32"}
    async with Pipeline(device=device, **operator("Add", *ports, "0:1~64,4;1:1,4")) as add:
        for x in (numbers(2, 4), numbers(64, 4), numbers(1, 4)):
            assert_array_equal((await add.infer((x, x[:1])))["y"], x + x[:1], strict=True)


async def test_an_operator_with_a_ranged_shape(device):
    ports = {"x": "int32"}, {"y": "int32", "idx": "int32"}
    async with Pipeline(device=device, **operator("Unique", *ports, "x:1~32")) as unique:
        with pytest.raises(InputError, match="takes int32, not int64 from 0 to 4294967301"):
            await unique.infer([2**32 + 5])
        result = await unique.infer([7, 3, 7, 7, 5])
    assert (result["y"].tolist(), result["idx"].tolist()) == ([7, 3, 5], [0, 1, 0, 0, 2])


async def test_an_operator_whose_input_has_no_bound(device):
    settings = operator("NonZero", {"x": "float32"}, {"y": "int64"}, "x:-1,-1")
    async with Pipeline(device=device, **settings) as non_zero:
        assert (await non_zero.infer([[0.0, 4], [2, 1]]))["y"].tolist() == [[0, 1], [1, 0], [1, 1]]


async def test_dynamic_inputs_and_outputs_are_numbered_and_scopes_feed_each_other(device):
    pair = ["float32", "float32"]
    concat = operator("ConcatD", {"x": pair}, {"y": "float32"}, "x0:1~9;x1:1~9", concat_dim=0, N=2)
    split = operator("SplitD", {"x": "float32"}, {"y": pair}, "x:2~18", split_dim=0, num_split=2)
    second = split["scopes"][0] | {"index": 5, "preprocess": lambda joined: joined["y"]}
    async with Pipeline(device=device, scopes=[second, *concat["scopes"]]) as pipeline:
        halves = await pipeline.infer({"x0": [1.0], "x1": [2.0, 3, 4]})
    assert {name: half.tolist() for name, half in halves.items()} == {"y0": [1, 2], "y1": [3, 4]}


async def test_the_detection_preset_gives_scales_maps_and_boxes(device):
    small, middling = page("Platform 4", size=(720, 400)), page("Platform 4", size=(721, 600))
    async with Pipeline("detection", device=device) as detector:
        frame, found = await detector.read(small), await detector.infer(np.asarray(middling))
        assert gears_used(detector) == [{"1x480x480", "1x960x960"}]
    assert frame.result == {"h_scale": 480 / 400, "w_scale": 480 / 720}
    assert (found.h_scale, found.w_scale) == (960 / 600, 960 / 721)
    assert (found.score.shape, found.score.dtype) == ((960, 960), np.float32)
    assert (found.kernel.shape, found.kernel.dtype) == ((960, 960), np.uint8)
    (line,), (box,) = frame.lines, found.boxes
    assert (line.text, line.score > 0.5) == ("", True)
    for corners in (line.box, box):
        assert np.allclose(corners, [[28, 32], [168, 32], [168, 62], [28, 62]], atol=9)


async def test_kernels_part_lines_that_touch(device, tmp_path):
    picture = Image.new("RGB", (480, 200), "white")
    draw = ImageDraw.Draw(picture)
    draw.rectangle((40, 40, 399, 119), (120, 120, 120))
    for top in (52, 92):
        draw.rectangle((52, top, 387, top + 15), "black")
    (tmp_path / "det").mkdir()
    network(tmp_path / "det", "pse")
    async with Pipeline("detection", device=device, models=tmp_path) as detector:
        boxes = [line.box for line in (await detector.read(picture)).lines]
    expected = [[[40, top], [400, top], [400, top + 40], [40, top + 40]] for top in (40, 80)]
    assert np.allclose(boxes, expected, atol=2)


async def test_the_worked_example_tells_blurred_from_sharp(device):
    sharp = Image.open(SAMPLES / "receipt.png")
    pictures = [sharp, sharp.filter(ImageFilter.GaussianBlur(4)), sharp.resize((130, 85))]
    async with Pipeline(EXAMPLE, device=device) as pipeline, pipeline.stream(pictures) as frames:
        assert [frame.result["blurred"] async for frame in frames] == [False, True, False]


async def test_an_operator_whose_rank_only_its_data_tells(device):
    ports = {"x": "float32", "shape": "int64"}, {"y": "float32"}
    async with Pipeline(device=device, **operator("Reshape", *ports, "x:1~24;shape:2")) as reshape:
        assert (await reshape.infer((np.ones(6), (3, 2))))["y"].shape == (3, 2)


async def test_a_runtimes_own_exception_becomes_a_device_error(device):
    ports = {"x": "float32", "shape": "int64"}, {"y": "float32"}
    async with Pipeline(device=device, **operator("Reshape", *ports, "x:1~24;shape:2")) as reshape:
        with pytest.raises(DeviceError):
            await reshape.infer((np.ones(6), (5, 7)))
        assert (await reshape.infer((np.ones(6), (2, 3))))["y"].shape == (2, 3)


async def test_an_output_that_is_not_batched_is_never_dealt_out(device, tmp_path):
    settings = scope(network(tmp_path, "columns"), "x:-1,3", "1;2", batched=True)
    async with Pipeline(device=device, **settings) as pipeline:
        with pytest.raises(InputError, match="a row for each request"):
            await pipeline.infer([1.0, 2, 3])


async def test_weights_in_a_file_of_their_own_are_never_stale(device, tmp_path):
    model = onnx.load(path := network(tmp_path, "scaled"))
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32([2]), "factor"))
    onnx.save(model, path, save_as_external_data=True, location="w.bin", size_threshold=0)
    settings = scope(path, "x:1") | {"precision": "auto" if device == "cpu" else "fp16"}
    for factor in (2, 3):
        (tmp_path / "w.bin").write_bytes(np.float32([factor]).tobytes())
        async with Pipeline(device=device, **settings) as pipeline:
            assert (await pipeline.infer([1.0]))["y"].tolist() == [factor]
