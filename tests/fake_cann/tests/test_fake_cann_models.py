"""Correct programs get real results from the emulator's models, and no complaint."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from fake_cann_kit import (
    GEARED,
    JUNK,
    PICTURE,
    RANGED,
    SOC,
    STATIC,
    Model,
    address,
    atc,
    dims_of,
    npu_fixture,  # noqa: F401
    ok,
    ramp,
)

from fake_cann import acl
from fake_cann.acl import emulator

NONZERO = "g (float[N,W] x) => (int64[2,K] y) { y = NonZero(x) }"


def test_a_static_model_runs_and_has_no_selector(npu):
    model = npu.model(STATIC)
    model.feed(ramp(2, 64))
    ok(model.execute())
    assert (model.result((2, 64)) == 2 * ramp(2, 64)).all()
    assert acl.mdl.get_input_index_by_name(model.desc, "ascend_mbatch_shape_data")[1] == 100000
    assert ok(acl.mdl.get_input_dynamic_gear_count(model.desc, -1)) == 0
    assert ok(acl.mdl.get_dynamic_batch(model.desc)) == {"batchCount": 0, "batch": []}
    assert acl.mdl.get_output_name_by_index(model.desc, 0) == "Add_0:0:y"
    npu.close()


def test_a_small_gear_is_dense_and_the_rest_is_junk(npu):
    model = npu.model(GEARED)
    assert (model.sizes("input"), model.sizes("output")) == ([2048, 4], [2048])
    assert ok(acl.mdl.get_input_dims(model.desc, 0))["dims"] == [2, -1]
    model.feed(ramp(2, 16))
    ok(model.set_dims(2, 16))
    ok(model.queue())
    ok(npu.wait())
    assert (model.result((2, 16)) == 2 * ramp(2, 16)).all()
    assert (model.result(2048, "uint8")[128:] == JUNK).all()
    npu.close()


def test_the_current_dims_are_those_set_last_whichever_ran(npu):
    model = npu.model(GEARED)
    assert ok(acl.mdl.get_cur_output_dims(model.desc, 0))["dims"] == [2, 256]
    inputs, outputs = model.datasets()
    model.feed(ramp(2, 16))
    ok(model.set_dims(2, 16))
    ok(model.queue())
    ok(model.set_dims(2, 64, dataset=inputs))
    ok(acl.mdl.execute_async(model.id, inputs, outputs, npu.stream))
    ok(npu.wait())
    assert ok(acl.mdl.get_cur_output_dims(model.desc, 0))["dims"] == [2, 64]
    assert (model.result((2, 16)) == 2 * ramp(2, 16)).all()
    npu.close()


def test_batch_gears(npu):
    model = npu.model(["--input_shape=x:-1,8", "--dynamic_batch_size=1,4,16"])
    assert sorted(ok(acl.mdl.get_dynamic_batch(model.desc))["batch"]) == [1, 4, 16]
    model.feed(ramp(4, 8))
    ok(acl.mdl.set_dynamic_batch_size(model.id, model.inputs, 1, 4))
    ok(model.execute())
    assert (model.result((4, 8)) == 2 * ramp(4, 8)).all()
    npu.close()


def test_image_gears_with_aipp_take_nhwc_bytes(npu):
    (npu.folder / "aipp.cfg").write_text(
        "aipp_op {\n aipp_mode: static\n input_format : RGB888_U8\n rbuv_swap_switch: true\n"
        " mean_chn_0: 10  # of the first channel\n var_reci_chn_0: 0.5\n}"
    )
    flags = ["--input_shape=x:1,3,-1,-1", "--dynamic_image_size=2,4;8,8"]
    model = npu.model([*flags, f"--insert_op_conf={npu.folder}/aipp.cfg"], PICTURE)
    assert ok(acl.mdl.get_dynamic_hw(model.desc, -1)) == {"hwCount": 2, "hw": [[2, 4], [8, 8]]}
    assert ok(acl.mdl.get_input_dims(model.desc, 0))["dims"] == [1, -1, -1, 3]
    assert acl.mdl.get_input_data_type(model.desc, 0) == 4
    model.feed(ramp(1, 2, 4, 3, dtype="uint8"))
    ok(acl.mdl.set_dynamic_hw_size(model.id, model.inputs, 1, 2, 4))
    ok(model.execute())
    expected = (ramp(1, 2, 4, 3)[..., ::-1] - [10, 0, 0]) * [0.5, 1, 1]
    assert (model.result((1, 3, 2, 4)) == expected.transpose(0, 3, 1, 2)).all()
    npu.close()


def test_aipp_crops_pads_and_converts_colours(npu):
    (npu.folder / "aipp.cfg").write_text(
        "aipp_op { aipp_mode: static input_format: RGB888_U8 src_image_size_h: 4 "
        "src_image_size_w: 4 crop: true load_start_pos_h: 1 crop_size_h: 2 crop_size_w: 2 "
        "padding: true left_padding_size: 1 csc_switch: true matrix_r0c2: 256 }"
    )
    model = npu.model(
        ["--input_shape=x:1,3,2,3", f"--insert_op_conf={npu.folder}/aipp.cfg"], PICTURE
    )
    model.feed(ramp(1, 4, 4, 3, dtype="uint8"))
    ok(model.execute())
    assert model.result((3, 2, 3))[0].tolist() == [[0, 14, 17], [0, 26, 29]]


@pytest.mark.parametrize("run", [Model.execute, Model.queue])
def test_a_range_model_describes_its_outputs(npu, run):
    model = npu.model(RANGED)
    assert model.sizes("output") == [4 * 64 * 4]
    assert acl.mdl.get_cur_output_dims(model.desc, 0)[1] == 200001
    model.feed(ramp(3, 10))
    model.describe(3, 10)
    ok(run(model))
    assert dims_of(acl.mdl.get_dataset_tensor_desc(model.outputs, 0)) == [3, 10]
    ok(npu.wait())
    assert (model.result((3, 10)) == 2 * ramp(3, 10)).all()
    npu.close()


def test_an_output_of_no_known_size_is_guessed_or_left_to_the_runtime(npu):
    model = npu.model(STATIC, NONZERO)
    assert model.sizes("output") == [0]
    model.feed(np.eye(2, 64, dtype="float32"))
    assert acl.mdl.execute(model.id, model.inputs, npu.dataset(8)) == 145000
    ok(model.execute())
    assert model.result((2, 2), "int64").tolist() == [[0, 1], [0, 1]]
    ok(acl.rt.free(address(model.outputs)))
    npu.close()


def test_types_at_the_edges_follow_the_flags(npu):
    model = npu.model([*STATIC, "--input_fp16_nodes=x", "--output_type=INT32"])
    assert acl.mdl.get_input_data_type(model.desc, 0) == 1
    assert acl.mdl.get_output_data_type(model.desc, 0) == 3
    model.feed(ramp(2, 64, dtype="float16"))
    ok(model.execute())
    assert (model.result((2, 64), "int32") == 2 * ramp(2, 64)).all()


@pytest.mark.parametrize(("version", "dtype"), [("7", 3), ("8", 9)])
def test_argmax_is_int32_before_cann_8(npu, monkeypatch, version, dtype):
    monkeypatch.setenv("FAKE_CANN_VERSION", version)
    model = npu.model(STATIC, "g (float[N,W] x) => (int64[1,W] y) { y = ArgMax(x) }")
    assert acl.mdl.get_output_data_type(model.desc, 0) == dtype


def test_out_nodes_cut_the_graph_and_name_the_output(npu):
    graph = "g (float[N,W] x) => (float[N,W] y) { a = Neg(x)  y = Relu(a) }"
    model = npu.model([*STATIC, "--out_nodes=Neg_0:0", "--output_type=Neg_0:0:FP16"], graph)
    assert acl.mdl.get_output_name_by_index(model.desc, 0) == "Neg_0:0"
    model.feed(ramp(2, 64))
    ok(model.execute())
    assert (model.result((2, 64), "float16") == -ramp(2, 64)).all()


def test_a_long_name_gets_a_suffix_only_on_a_clash(npu):
    long, taken = "n" * 128, "acl_modelId_1_input_0"
    graph = f"g (float[2] {long}, float[2] {taken}) => (float[2] y) {{ y = Add({long}, {taken}) }}"
    model = npu.model([], graph)
    alias = ok(acl.mdl.get_input_dims(model.desc, 0))["name"]
    assert alias.startswith(f"{taken}_")
    assert acl.mdl.get_tensor_real_name(model.desc, alias) == long
    assert acl.mdl.get_tensor_real_name(model.desc, taken) == taken
    assert acl.mdl.get_tensor_real_name(0, alias) == 0


def test_loading_from_memory_gives_an_independent_model(npu):
    data = Path(npu.convert(GEARED)).read_bytes()
    load = acl.mdl.load_from_mem
    ids = {npu.own(load(acl.util.bytes_to_ptr(data), len(data)), acl.mdl.unload) for _ in "ab"}
    assert len(ids) == emulator.statistics()["loads"] == 2
    npu.close()


def test_files_that_cannot_run_here_do_not_load(npu):
    path = Path(npu.convert(STATIC))
    good = path.read_bytes()
    for settings in ({"soc": "Ascend910B4"}, {"version": 7}):
        npu.open(**settings)
        assert acl.mdl.load_from_file(str(path))[1] == 545001
    npu.open(memory_mb=0)
    assert acl.mdl.load_from_file(str(path))[1] == 245000
    for data, code in ((good[:-1], 145006), (b"onnx" * 100, 100003)):
        path.write_bytes(data)
        assert acl.mdl.load_from_file(str(path))[1] == code
    assert acl.mdl.load_from_file(str(npu.folder / "absent.om"))[1] == 145002


def test_the_real_recogniser_matches_onnx_runtime(npu, flat_models):
    source, shape = flat_models / "PP-OCRv6_rec_small.onnx", (2, 3, 48, 64)
    flags = ["--input_format=ND", "--input_shape=x:-1,3,48,-1", "--dynamic_dims=2,64;1,320"]
    assert atc(f"--model={source}", "--framework=5", f"--output={npu.folder}/r", SOC, *flags) == ""
    model = Model(npu, f"{npu.folder}/r.om")
    pixels = np.random.default_rng(0).random(shape, "float32")
    (expected,) = onnxruntime.InferenceSession(source).run(None, {"x": pixels})
    model.feed(pixels)
    ok(model.set_dims(*shape))
    ok(model.execute())
    assert ok(acl.mdl.get_cur_output_dims(model.desc, 0))["dims"] == list(expected.shape)
    np.testing.assert_allclose(model.result(expected.shape), expected, atol=1e-5)
    npu.close()
