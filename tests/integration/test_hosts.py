"""Hosts that differ from this one, and caches that have rotted."""

import ctypes
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from networks import network, scope
from streamocr import ModelError, Pipeline, SetupError
from streamocr.stages import devices
from streamocr.stages.devices import cuda
from streamocr.stages.models.graph import rewrite
from support import SAMPLES, streamocr

RECEIPT = SAMPLES / "receipt.png"


def zeroed(data):
    middle = len(data) // 2
    return data[:middle] + bytes(4096) + data[middle + 4096 :]


def cut(data):
    return data[: len(data) // 2]


def test_whatever_rots_in_the_cache_is_made_again(tmp_path):
    run = "run", RECEIPT, "--models=tiny", "--set=precision=fp32", f"--set=cache_dir={tmp_path}"
    expected = streamocr(*run).stdout
    assert "Harbour Cafe" in expected
    # A compiled model is damaged with its source, or that would never be read.
    for damages in [
        {"*.blob": zeroed},
        {"*.bin": zeroed, "*.blob": cut, "*.json": cut},
        {"*.xml": cut, "*.blob": zeroed, "*.onnx": zeroed},
        {"*.crc": cut},
    ]:
        for pattern, damage in damages.items():
            for path in (found := list(tmp_path.rglob(pattern))):
                path.write_bytes(damage(path.read_bytes()))
            assert found
        done = streamocr(*run)
        assert (done.stdout, "is made again" in done.stderr) == (expected, True)
    assert streamocr(*run).stderr == ""


def test_copied_models_are_not_quantised_again(tmp_path):
    assert streamocr("prepare", "--to", tmp_path).returncode == 0
    done = streamocr("run", RECEIPT, "--models", tmp_path)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(("ir", "opset"), [(3, 7), (5, 10), (6, 11), (8, 18)])
def test_a_recogniser_of_any_opset_runs_on_onnx_runtime(tmp_path, ir, opset):
    import onnxruntime

    model = onnx.parser.parse_model(f"""<ir_version: {ir}, opset_import: ["" : {opset}]>
        g (float[N, 3, 48, W] x) => (float[N, W, 3] y) {{
            row = MaxPool<kernel_shape = [48, 1]>(x)
            shape = Constant<value = int64[3] {{0, 3, -1}}>()
            flat = Reshape(row, shape)
            y = Transpose<perm = [0, 2, 1]>(flat)
        }}""")
    onnx.helper.set_model_props(model, {"character": "a"})
    onnx.save(model, tmp_path / "rec.onnx")
    prepared, _ = rewrite(tmp_path / "rec.onnx", "recognizer", "uint8", 0)
    session = onnxruntime.InferenceSession(prepared.SerializeToString())
    pixels = np.tile(np.uint8([[0, 255, 0], [255, 0, 0]]), (1, 48, 1, 1))
    classes, score = session.run(["classes", "score"], {session.get_inputs()[0].name: pixels})
    assert (classes.ravel().tolist(), score.ravel().round().tolist()) == ([1, 2], [1, 1])


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="AVX2 is of x86")
def test_without_avx2_the_cpu_is_onnx_runtimes():
    done = streamocr("doctor", env=os.environ | {"OPENCV_CPU_DISABLE": "AVX2"})
    assert (done.returncode, "CPUExecutionProvider" in done.stdout) == (0, True)


async def test_without_openvino_the_cpu_is_onnx_runtimes_or_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    async with Pipeline() as ocr:
        assert (await ocr.read(RECEIPT)).text.startswith("Harbour Cafe")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(SetupError, match="OpenVINO is not installed; install streamocr's `onnx"):
        await Pipeline().__aenter__()


def test_a_card_is_found_through_its_driver_and_an_old_driver_is_named(monkeypatch):
    def giving(number):
        return lambda place: place.__setitem__(0, number)

    calls = {"cuDeviceGetCount": giving(1), "cuDriverGetVersion": giving(12040)}
    library = SimpleNamespace(cuInit=lambda _: 0, **calls)
    monkeypatch.setattr(ctypes, "CDLL", lambda _: library)
    monkeypatch.setattr(devices.metadata, "distributions", lambda name: [name])
    assert devices._found() == "cuda"
    cuda.check_driver("12.8")
    with pytest.raises(SetupError, match="CUDA 13 and needs driver 580"):
        cuda.check_driver("13.0")
    library.cuInit = lambda _: 100
    assert devices._found() == "cpu"


@pytest.mark.skipif(sys.prefix == sys.base_prefix, reason="it needs a virtual environment")
@pytest.mark.usefixtures("emulator")
async def test_atc_gets_canns_python_and_not_ours(tmp_path, monkeypatch):
    (tmp_path / "atc").write_text("#!/bin/sh\necho numpy of $(command -v python3); exit 1")
    (tmp_path / "atc").chmod(0o755)
    (tmp_path / "cann").mkdir()
    (tmp_path / "cann" / "python3").symlink_to(shutil.which("true"))
    folders = tmp_path, Path(sys.executable).parent, tmp_path / "cann"
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))
    monkeypatch.delenv("STREAMOCR_ASCEND__PYTHON")
    settings = scope(network(tmp_path, "rows"), "x:1,2")
    with pytest.raises(ModelError, match=f"of {tmp_path}/cann/python3\nSet ascend.python"):
        await Pipeline(device="ascend", cache_dir=tmp_path, **settings).__aenter__()


@pytest.mark.usefixtures("emulator")
async def test_a_damaged_om_file_is_converted_again(tmp_path):
    settings = scope(network(tmp_path, "rows"), "x:1,2") | {"cache_dir": tmp_path}
    for _ in range(2):
        async with Pipeline(device="ascend", **settings) as pipeline:
            assert (await pipeline.infer([[1.0, 2.0]]))["y"].tolist() == [[-1, -2]]
        (converted,) = tmp_path.rglob("*.om")
        converted.write_bytes(cut(converted.read_bytes()))


@pytest.mark.parametrize("change", ["renamed", "unused", "bypassed"])
def test_a_ray_that_the_patch_no_longer_fits_is_refused(change, tmp_path):
    from streamocr.pipeline.cluster.connection import _without_dashboard

    node = type("Node", (), {} if change == "renamed" else {"start_api_server": None})
    (tmp_path / "dashboard.py").write_text("open(__file__ + '.ran', 'w')")

    def start():
        with _without_dashboard(node):
            if change == "bypassed":
                node.start_api_server()
                subprocess.run([sys.executable, tmp_path / "dashboard.py"], check=True)

    with pytest.raises(SetupError, match="cannot be kept to this machine"):
        start()
    assert not list(tmp_path.glob("*.ran"))
