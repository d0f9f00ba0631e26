"""Fixtures and small pyACL helpers for the emulator's own tests.

The emulator is imported as `fake_cann.acl`, so that no other test finds an `acl` by accident.
"""

import contextlib
import io
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

from fake_cann import acl
from fake_cann.acl import emulator
from fake_cann.acl._atc.command import main

ROOT = Path(__file__).parents[1]
SOC = "--soc_version=Ascend310P3"
TO_DEVICE, TO_HOST, ON_DEVICE = 1, 2, 3
DTYPES = {"float32": 0, "float16": 1, "int32": 3, "uint8": 4, "int64": 9}
ND = 2
JUNK = 0x7B

DOUBLE = "g (float[N,W] x) => (float[N,W] y) { y = Add(x, x) }"
PICTURE = "g (float[N,3,H,W] x) => (float[N,3,H,W] y) { y = Identity(x) }"
STATIC = ["--input_shape=x:2,64"]
GEARED = ["--input_format=ND", "--input_shape=x:2,-1", "--dynamic_dims=16;64;256"]
RANGED = ["--input_shape=x:1~4,8~64"]


def ok(result):
    """The values of a call whose status is 0."""
    *values, status = result if isinstance(result, tuple) else (result,)
    assert status == 0, acl.get_recent_err_msg()
    return values[0] if len(values) == 1 else values


def fired():
    return sorted({violation.check for violation in emulator.violations()})


def on_a_new_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def atc(*flags):
    """Runs the converter in this process, and gives its complaint, if any."""
    with contextlib.redirect_stderr(io.StringIO()) as complaint:
        status = main([str(flag) for flag in flags])
    assert (status != 0) == bool(complaint.getvalue())
    return complaint.getvalue()


def save_graph(folder, graph, opset=17):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> {graph}')
    onnx.save(model, folder / "m.onnx")
    return [f"--model={folder / 'm.onnx'}", "--framework=5", f"--output={folder / 'm'}", SOC]


def run_python(*arguments, **variables):
    """Runs Python as a user would, with the emulator on PYTHONPATH and PATH."""
    path = os.pathsep.join([str(ROOT / "bin"), str(Path(sys.executable).parent), os.defpath])
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PATH": path} | variables
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)


class Npu:
    """An initialized pyACL with a context and a stream. `close` gives everything back in order."""

    def __init__(self, folder):
        self.folder = folder
        self.undo = contextlib.ExitStack()
        self.open()

    def open(self, **settings):
        emulator.reset()
        emulator.configure(**settings)
        self.undo.pop_all()
        ok(acl.init())
        self.undo.callback(acl.finalize)
        self.context = self.own(acl.rt.create_context(0), acl.rt.destroy_context)
        self.stream = self.new_stream()

    def close(self):
        self.undo.close()
        assert (emulator.violations(), emulator.leaks()) == ([], [])

    def own(self, made, destroy):
        handle = ok(made) if isinstance(made, tuple) else made
        self.undo.callback(destroy, handle)
        return handle

    def new_stream(self):
        return self.own(acl.rt.create_stream(), acl.rt.destroy_stream)

    def event(self, flags=0x9):
        return self.own(acl.rt.create_event_ex_with_flag(flags), acl.rt.destroy_event)

    def wait(self):
        return acl.rt.synchronize_stream(self.stream)

    def malloc(self, size):
        return self.own(acl.rt.malloc(size, 0), acl.rt.free)

    def pinned(self, size):
        return self.own(acl.rt.malloc_host(size), acl.rt.free_host)

    def buffer(self, address, size):
        return self.own(acl.create_data_buffer(address, size), acl.destroy_data_buffer)

    def dataset(self, *sizes):
        dataset = self.own(acl.mdl.create_dataset(), acl.mdl.destroy_dataset)
        for size in sizes:
            ok(acl.mdl.add_dataset_buffer(dataset, self.buffer(size and self.malloc(size), size)))
        return dataset

    def tensor(self, dtype, dims, name=""):
        desc = self.own(acl.create_tensor_desc(DTYPES[dtype], dims, ND), acl.destroy_tensor_desc)
        acl.set_tensor_desc_name(desc, name)
        return desc

    def attributes(self, **values):
        attr = self.own(acl.op.create_attr(), acl.op.destroy_attr)
        for name, value in values.items():
            ok(getattr(acl.op, f"set_attr_{kind_of(value)}")(attr, name, value))
        return attr

    def convert(self, flags, graph=DOUBLE):
        for old in self.folder.glob("m*.om"):
            old.unlink()
        assert atc(*save_graph(self.folder, graph), *flags) == ""
        return str(next(self.folder.glob("m*.om")))

    def model(self, flags, graph=DOUBLE):
        return Model(self, self.convert(flags, graph))

    def build_operators(self, *entries):
        (self.folder / "op.json").write_text(json.dumps(entries))
        assert atc(f"--singleop={self.folder}/op.json", f"--output={self.folder}/ops", SOC) == ""
        ok(acl.op.set_model_dir(str(self.folder / "ops")))


class Model:
    def __init__(self, npu, path):
        self.npu = npu
        self.id = npu.own(acl.mdl.load_from_file(path), acl.mdl.unload)
        self.desc = npu.own(acl.mdl.create_desc(), acl.mdl.destroy_desc)
        ok(acl.mdl.get_desc(self.desc, self.id))
        self.inputs, self.outputs = self.datasets()

    def sizes(self, side):
        count = getattr(acl.mdl, f"get_num_{side}s")(self.desc)
        return [getattr(acl.mdl, f"get_{side}_size_by_index")(self.desc, i) for i in range(count)]

    def datasets(self):
        return self.npu.dataset(*self.sizes("input")), self.npu.dataset(*self.sizes("output"))

    def set_dims(self, *dims, dataset=None, index=1):
        dims = {"name": "", "dimCount": len(dims), "dims": list(dims)}
        return acl.mdl.set_input_dynamic_dims(self.id, dataset or self.inputs, index, dims)

    def describe(self, *dims):
        ok(acl.mdl.set_dataset_tensor_desc(self.inputs, self.npu.tensor("float32", list(dims)), 0))

    def execute(self):
        return acl.mdl.execute(self.id, self.inputs, self.outputs)

    def queue(self, stream=None):
        return acl.mdl.execute_async(self.id, self.inputs, self.outputs, stream or self.npu.stream)

    def feed(self, array, index=0):
        upload(address(self.inputs, index), array)

    def result(self, shape, dtype="float32", index=0):
        return download(address(self.outputs, index), shape, dtype)


def address(dataset, index=0):
    return acl.get_data_buffer_addr(acl.mdl.get_dataset_buffer(dataset, index))


def upload(pointer, array):
    ok(acl.rt.memcpy(pointer, array.nbytes, array.ctypes.data, array.nbytes, TO_DEVICE))
    return pointer


def download(pointer, shape, dtype="float32"):
    array = np.empty(shape, dtype)
    ok(acl.rt.memcpy(array.ctypes.data, array.nbytes, pointer, array.nbytes, TO_HOST))
    return array


def ramp(*shape, dtype="float32"):
    return np.arange(np.prod(shape)).astype(dtype).reshape(shape)


def dims_of(desc):
    return [
        ok(acl.get_tensor_desc_dim_v2(desc, i)) for i in range(acl.get_tensor_desc_num_dims(desc))
    ]


def kind_of(value):
    if isinstance(value, list):
        return f"list_{kind_of(value[0])}"
    return {bool: "bool", int: "int", float: "float", str: "string"}[type(value)]


def operator(name, inputs, outputs, **attributes):
    """An entry of the --singleop list. Tensors are pairs of type and shape."""

    def tensor(dtype, shape):
        ranges = [[0, -1]] * shape.count(-1)
        return {"format": "ND", "type": dtype, "shape": shape, "shape_range": ranges}

    return {
        "op": name,
        "input_desc": [tensor(*each) for each in inputs],
        "output_desc": [tensor(*each) for each in outputs],
        "attr": [{"name": k, "type": kind_of(v), "value": v} for k, v in attributes.items()],
    }


@pytest.fixture(name="npu")
def npu_fixture(tmp_path):
    yield Npu(tmp_path)
    emulator.reset()
