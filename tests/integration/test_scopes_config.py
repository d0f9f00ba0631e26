"""Scopes as a config file gives them."""

import numpy as np
import onnx
import pytest

from networks import network, operator, scope
from streamocr import ConfigError, ModelError, Pipeline, SetupError, from_json, to_json
from support import page, records, texts

SQUARE = {"index": 0, "input_shape": "0:-1,-1,3", "input_dims": "256,256;640,640"}
LINES = {"index": 1, "input_shape": "x:-1,3,48,-1", "dynamic_dims": "1,200;2,200;1,600"}


async def gears_used(**settings):
    async with Pipeline(**settings) as ocr:
        assert texts(await ocr.read(page("Gate 7"))) == ["Gate 7"]
        return [set(each.gears) for each in ocr.stats().scopes.values()]


async def test_profile_strings_set_the_gears_of_ocr():
    assert await gears_used(scopes=[LINES, SQUARE]) == [{"1x640x640"}, {"1x48x200"}]


async def test_graph_wide_gears_void_those_of_every_scope():
    wide = {"input_shape": "x:1,3,-1,-1", "input_dims": "224,608;608,224"}
    detector, recognizer = await gears_used(scopes=[LINES, SQUARE], **wide)
    assert detector == {"1x224x608"}
    assert "1x48x200" not in recognizer


async def test_gears_that_the_network_cannot_take_are_refused():
    with pytest.raises(ConfigError, match=r"scope 0: .* 1x100x100 must be multiples of 32"):
        await gears_used(scopes=[SQUARE | {"input_dims": "100,100"}])


async def test_a_file_names_its_model_and_functions_beside_it(tmp_path):
    network(tmp_path, "rows")
    (tmp_path / "own.py").write_text(
        "def before(picture):\n"
        "    return picture[0, :, 0]\n"
        "def after(outputs, picture):\n"
        "    return {'row': outputs['y'][0], 'odd': float('nan')}\n"
    )
    (config := tmp_path / "own.yaml").write_text(
        "scopes:\n- {index: 0, model: rows.onnx, input_shape: '0:1,-1', input_dims: 3,\n"
        "   preprocess: 'own.py:before', postprocess: 'own.py:after'}\n"
    )
    pictures = [np.full((1, width, 3), 7, np.uint8) for width in (2, 4)]
    frame, error = await records(pictures, {"config": config})
    assert frame.result == {"row": [-7, -7, 0], "odd": None}
    assert from_json(to_json(frame)) == frame
    assert (error.code, error.message) == ("too_large", "no gear holds x:1,4")


async def test_the_users_own_exception_comes_out_as_it_is(tmp_path):
    async with Pipeline(**scope(network(tmp_path, "rows"), preprocess=lambda d: d["x"])) as own:
        with pytest.raises(KeyError):
            await own.infer({})
        assert (await own.infer({"x": [[1.0]]}))["y"].tolist() == [[-1]]


@pytest.mark.parametrize(
    ("change", "error", "complaint"),
    [
        ({"model": "absent.onnx"}, ModelError, "no model file absent.onnx"),
        ({"model": __file__}, ModelError, "not an ONNX model"),
        ({"preprocess": "absent.py:f"}, ConfigError, "cannot load absent.py:f"),
        ({"postprocess": "math:pi"}, ConfigError, "not a function"),
        ({"input_shape": "y:1,2"}, ConfigError, "scope 0: the model has no input y"),
        ({"input_dims": "1;2"}, ConfigError, "needs an input_shape"),
    ],
)
async def test_a_wrong_scope_fails_the_start(tmp_path, change, error, complaint):
    (own,) = scope(network(tmp_path, "rows"))["scopes"]
    with pytest.raises(error, match=complaint):
        await Pipeline(scopes=[own | change]).__aenter__()


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"device": "cuda"}, "not CUDAExecutionProvider; replace it with streamocr's `cuda` extra"),
        ({"device": "onnxruntime", "onnxruntime": {"provider": "Absent"}}, "not Absent"),
        ({"device": "cuda:0", "precision": "int8"}, "int8 is for --device cpu"),
        ({"device": "cpu:1"}, "no back end"),
    ],
)
async def test_a_device_that_is_not_there_is_never_replaced_by_the_cpu(settings, complaint):
    with pytest.raises(SetupError, match=complaint):
        await Pipeline(**settings).__aenter__()


async def test_the_fp16_graphs_read_text_and_average_in_fp32(tmp_path):
    settings = {"device": "onnxruntime", "precision": "fp16", "cache_dir": tmp_path}
    (frame,) = await records(page("Gate 7"), settings)
    assert texts(frame) == ["Gate 7"]
    graph = onnx.load(next(tmp_path.glob("graphs/detector-*-fp16.onnx"))).graph
    types = {value.name: value.type.tensor_type.elem_type for value in graph.value_info}
    taken = {(node.op_type, types.get(node.input[0])) for node in graph.node if node.input}
    assert {("Conv", onnx.TensorProto.FLOAT16), ("ReduceMean", onnx.TensorProto.FLOAT)} < taken
    assert ("ReduceMean", onnx.TensorProto.FLOAT16) not in taken


@pytest.mark.parametrize(
    ("kind", "inputs", "attributes"),
    [
        ("MatMul", ["x1", "x2"], {"transpose_x2": True}),
        ("MatMul", ["x1", "x2", "bias"], {}),
        ("SoftmaxV2", ["x"], {"axes": [0, 1]}),
    ],
)
async def test_an_operator_that_the_cpu_would_get_wrong_is_refused(kind, inputs, attributes):
    ports, shapes = dict.fromkeys(inputs, "float32"), ";".join(f"{name}:2,2" for name in inputs)
    with pytest.raises(ModelError, match="no counterpart"):
        await Pipeline(**operator(kind, ports, {"y": "float32"}, shapes, **attributes)).__aenter__()
