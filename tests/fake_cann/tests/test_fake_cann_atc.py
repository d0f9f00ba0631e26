"""The emulated converter refuses what ATC refuses, and names its files as ATC does."""

import json
import platform

import pytest
from fake_cann_kit import (
    DOUBLE,
    GEARED,
    PICTURE,
    RANGED,
    SOC,
    STATIC,
    atc,
    npu_fixture,  # noqa: F401
    operator,
    save_graph,
)

from fake_cann import acl

ND = "--input_format=ND --input_shape=x:2,-1"
IMAGE = "--input_shape=x:1,3,-1,-1 --dynamic_image_size=8,8;16,16"
UINT8 = "g (uint8[N,W] x) => (float[N,W] y) { y = Cast<to=1>(x) }"


def gears(count):
    return ";".join(str(size) for size in range(1, count + 1))


def resize(attributes="", operands=", , scales", dtype="float"):
    return f"""g ({dtype}[1,1,2,2] x) => ({dtype}[1,1,H,W] y) <float[4] scales = {{1, 1, 2, 2}}> {{
        sizes = Shape(x)
        y = Resize{attributes}(x{operands})
    }}"""


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (f"{ND} --dynamic_dims=16;", "E10035"),
        (f"{ND} --dynamic_dims={gears(101)}", "at most 100"),
        (f"{ND} --dynamic_dims=16;32,32", "E10037"),
        (f"{ND} --dynamic_dims=16;-32", "E10038"),
        (f"{ND} --dynamic_dims=16;32;16", "E10039"),
        (f"{ND} --dynamic_dims=16;x", "no whole number"),
        (f"{ND} --dynamic_dims=2,16;2,32", "one for each -1"),
        (f"{ND} --dynamic_dims=16;32 --dynamic_batch_size=1,2", "exclude each other"),
        (f"{ND} --dynamic_batch_size=1,2", "only axes [0]"),
        (f"{ND} --dynamic_image_size=1,2;3,4", "NCHW or NHWC"),
        ("--input_shape=x:2,-1 --dynamic_dims=16;32", "needs --input_format=ND"),
        ("--input_format=ND --input_shape=x:1~2,-1 --dynamic_dims=16;32", "a range"),
        ("--input_format=ND --input_shape=x:2,8 --dynamic_dims=16;32", "needs a -1"),
        ("", "no fixed shape"),
        ("--input_shape=image:2,8", "no input 'image'"),
        ("--input_shape=x:2,8,8", "has 2 axes"),
        ("--input_shape=x:2,0", "size 0"),
        ("--input_shape=x:2,9~8", "is empty"),
        ("--input_shape=x:2,1~8 --soc_version=Ascend310B4", "does not support shape ranges"),
        ("--input_shape=x:2,-1 --soc_version=Ascend310", "does not support shape ranges"),
        ("--input_shape=x:2,8 --soc_version=Ascend310P", "not a chip"),
        ("--input_shape=x:2,8 --framework=3", "must be 5"),
        ("--input_shape=x:2,8 --model=absent.onnx", "absent.onnx"),
        ("--input_shape=x:2,8 --dynamic_dim=1", "unrecognized"),
        ("--input_shape=x:2,8 --precision_mode=origin", "invalid choice"),
        ("--input_shape=x:2,8 --precision_mode=force_fp16 --precision_mode_v2=fp16", "exclude"),
        ("--input_shape=x:2,8 --output_type=Add_0:0:FP16", "not in --out_nodes"),
        ("--input_shape=x:2,8 --input_fp16_nodes=y", "names no input"),
    ],
)
def test_bad_flags(tmp_path, flags, complaint):
    assert complaint in atc(*save_graph(tmp_path, DOUBLE), *flags.split())
    assert not list(tmp_path.glob("*.om"))


@pytest.mark.parametrize(
    ("graph", "opset", "flags", "complaint"),
    [
        (DOUBLE, 10, STATIC, "opset 10"),
        (DOUBLE, 19, STATIC, "opset 19"),
        (UINT8, 17, STATIC, "only through AIPP"),
        (resize(), 13, [], "opset 13"),
        (resize('<mode="cubic">'), 17, [], "nearest or linear"),
        (resize(operands=", , , sizes"), 17, [], "must be constants"),
        (resize(dtype="int32"), 17, [], "float input"),
        ("g (float[2] x) => (float[2] y) { y = com.microsoft.Gelu(x) }", 17, [], "Gelu"),
        ("g (float[N,W] x) => (int64[2,K] y) { y = NonZero(x) }", 17, GEARED, "do not fix"),
        (
            "g (float[N,W] x, float[16] z) => (float[N,W] y) { y = Add(x, z) }",
            17,
            GEARED,
            "not fit",
        ),
        (
            "g (float[N,1,1,1,1] x) => (float[N,1,1,1,1] y) { y = Relu(x) }",
            17,
            ["--input_format=ND", "--input_shape=x:-1,1,1,1,1", "--dynamic_dims=1;2"],
            "at most 4 axes",
        ),
    ],
)
def test_bad_graphs(tmp_path, graph, opset, flags, complaint):
    assert complaint in atc(*save_graph(tmp_path, graph, opset), *flags)


@pytest.mark.parametrize(
    ("flags", "setting", "complaint"),
    [
        ("--input_format=ND --input_shape=x:1,3,8,-1 --dynamic_dims=8;16", "", "excludes --dyn"),
        (IMAGE, "crop: true", "crop and padding off"),
        (IMAGE, "src_image_size_w: 16", "source sizes of 0"),
        (f"{IMAGE} --input_fp16_nodes=x", "", "excludes AIPP"),
        ("--input_shape=x:1,3,8,8~16", "", "ranged input"),
        ("--input_shape=x:1,3,8,8", "src_image_size_w: 16", "AIPP makes"),
    ],
)
def test_bad_aipp(tmp_path, flags, setting, complaint):
    config = tmp_path / "aipp.cfg"
    config.write_text(f"aipp_op {{ aipp_mode: static input_format: RGB888_U8 {setting} }}")
    model = save_graph(tmp_path, PICTURE)
    assert complaint in atc(*model, *flags.split(), f"--insert_op_conf={config}")


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        (operator("Frobnicate", [], []), "no operator"),
        (operator("Add", [("float", [2])], [("float", [2])]), "1 tensors"),
        (operator("Cast", [("float", [2])], [("int32", [2])]), "dst_type"),
        (operator("Relu", [("float", [2])], [("float", [3])]), "has shape [2]"),
        (operator("Relu", [("float", [2])], [("int32", [2])]), "is float32"),
        ({"op": "Relu", "input_desc": [{"shape": [-1]}]}, "needs a shape_range"),
    ],
)
def test_bad_operators(tmp_path, entry, complaint):
    (tmp_path / "op.json").write_text(json.dumps([entry]))
    assert complaint in atc(f"--singleop={tmp_path}/op.json", f"--output={tmp_path}", SOC)


@pytest.mark.parametrize(
    ("graph", "flags", "name"),
    [
        (resize(), [], "m.om"),
        (DOUBLE, [*ND.split(), f"--dynamic_dims={gears(100)};"], "m.om"),
        (DOUBLE, RANGED, f"m_linux_{platform.machine()}.om"),
        (
            DOUBLE,
            ["--input_shape_range=x:[1~4,-1]", "--host_env_cpu=aarch64"],
            "m_linux_aarch64.om",
        ),
    ],
)
def test_file_names(tmp_path, graph, flags, name):
    assert atc(*save_graph(tmp_path, graph), *flags) == ""
    assert [path.name for path in tmp_path.glob("*.om")] == [name]


def test_a_range_model_is_tied_to_its_host(npu):
    other = "aarch64" if platform.machine() == "x86_64" else "x86_64"
    assert acl.mdl.load_from_file(npu.convert([*RANGED, f"--host_env_cpu={other}"]))[1] == 545001


def test_a_uint8_input_can_be_allowed(npu, monkeypatch):
    monkeypatch.setenv("FAKE_CANN_UINT8_INPUT", "1")
    assert npu.model(STATIC, UINT8).sizes("input") == [128]


def test_joined_dims_follow_the_flag_and_inputs_follow_the_graph(npu):
    graph = "g (float[N] a, float[1,M] b) => (float[N] y, float[1,M] z) { y = Neg(a) z = Neg(b) }"
    flags = ["--input_format=ND", "--input_shape=b:1,-1;a:-1", "--dynamic_dims=8,2;4,16"]
    model = npu.model(flags, graph)
    found, _ = acl.mdl.get_input_dynamic_dims(model.desc, -1, 2)
    assert [gear["dims"] for gear in found] == [[1, 8, 2], [1, 4, 16]]
    assert model.sizes("input") == [64, 32, 8]
