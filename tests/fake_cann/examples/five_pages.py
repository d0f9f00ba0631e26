"""The examples of five pages of Huawei's manual, as one plain pyACL program.

Usage: python five_pages.py PAGE FOLDER. It converts its models into FOLDER and prints JSON.
"""

import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import acl
import numpy as np
import onnx

DTYPES = {"float32": 0, "int32": 3, "uint8": 4, "int64": 9}
ND, TO_DEVICE, TO_HOST = 2, 1, 2
UNKNOWN_RANK = 0xFFFFFFFFFFFFFFFE
GUESSED_SIZE = 64

undo = ExitStack()


def ok(result):
    *values, status = result if isinstance(result, tuple) else (result,)
    if status:
        raise RuntimeError(f"{status}: {acl.get_recent_err_msg()}")
    return values[0] if values else None


def own(handle, destroy):
    undo.callback(destroy, handle)
    return handle


def atc(*flags):
    command = ["atc", f"--soc_version={acl.get_soc_name()}", *flags]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def device_buffer(size):
    pointer = own(ok(acl.rt.malloc(size, 0)), acl.rt.free)
    return own(acl.create_data_buffer(pointer, size), acl.destroy_data_buffer)


def write(buffer, array):
    data, pointer = array.tobytes(), acl.get_data_buffer_addr(buffer)
    room = acl.get_data_buffer_size_v2(buffer)
    ok(acl.rt.memcpy(pointer, room, acl.util.bytes_to_ptr(data), len(data), TO_DEVICE))
    return buffer


def read(buffer, dims, dtype):
    array = np.empty(dims, next(name for name, number in DTYPES.items() if number == dtype))
    pointer = acl.get_data_buffer_addr(buffer)
    ok(acl.rt.memcpy(array.ctypes.data, array.nbytes, pointer, array.nbytes, TO_HOST))
    return array


class Model:
    def __init__(self, folder, graph, input_shape, dynamic_dims):
        text = f'<ir_version: 8, opset_import: ["": 17]> {graph}'
        onnx.save(onnx.parser.parse_model(text), folder / "model.onnx")
        files = [f"--model={folder}/model.onnx", "--framework=5", f"--output={folder}/model"]
        gears = [f"--input_shape={input_shape}", f"--dynamic_dims={dynamic_dims}"]
        atc(*files, "--input_format=ND", *gears)
        self.id = own(ok(acl.mdl.load_from_file(f"{folder}/model.om")), acl.mdl.unload)
        self.desc = own(acl.mdl.create_desc(), acl.mdl.destroy_desc)
        ok(acl.mdl.get_desc(self.desc, self.id))
        self.inputs = self._dataset(acl.mdl.get_num_inputs, acl.mdl.get_input_size_by_index)
        self.outputs = self._dataset(acl.mdl.get_num_outputs, acl.mdl.get_output_size_by_index)

    def _dataset(self, count, size):
        dataset = own(acl.mdl.create_dataset(), acl.mdl.destroy_dataset)
        for index in range(count(self.desc)):
            ok(acl.mdl.add_dataset_buffer(dataset, device_buffer(size(self.desc, index))))
        return dataset

    def run(self, *arrays):
        for index, array in enumerate(arrays):
            write(acl.mdl.get_dataset_buffer(self.inputs, index), array)
        selector = ok(acl.mdl.get_input_index_by_name(self.desc, "ascend_mbatch_shape_data"))
        axes = [size for array in arrays for size in array.shape]
        dims = {"dimCount": len(axes), "name": "", "dims": axes}
        ok(acl.mdl.set_input_dynamic_dims(self.id, self.inputs, selector, dims))
        ok(acl.mdl.execute(self.id, self.inputs, self.outputs))
        return [self._output(index) for index in range(acl.mdl.get_num_outputs(self.desc))]

    def _output(self, index):
        dims = ok(acl.mdl.get_cur_output_dims(self.desc, index))["dims"]
        dtype = acl.mdl.get_output_data_type(self.desc, index)
        return read(acl.mdl.get_dataset_buffer(self.outputs, index), dims, dtype)


def build_operator(folder, name, input_types, output_types):
    def descs(types):
        return [{"format": "ND", "type": dtype, "shape": [-2]} for dtype in types]

    entry = {"op": name, "input_desc": descs(input_types), "output_desc": descs(output_types)}
    (folder / f"{name}.json").write_text(json.dumps([entry]))
    atc(f"--singleop={folder}/{name}.json", f"--output={folder}/operators")


def tensor(dtype, dims, name=""):
    desc = own(acl.create_tensor_desc(dtype, list(dims), ND), acl.destroy_tensor_desc)
    acl.set_tensor_desc_name(desc, name)
    return desc


def dims_of(desc):
    count = acl.get_tensor_desc_num_dims(desc)
    return [ok(acl.get_tensor_desc_dim_v2(desc, axis)) for axis in range(count)]


def largest_dims(desc):
    if acl.get_tensor_desc_num_dims(desc) == UNKNOWN_RANK:
        return [GUESSED_SIZE]
    sizes = [
        ok(acl.get_tensor_desc_dim_range(desc, axis, 2))[1] if size == -1 else size
        for axis, size in enumerate(dims_of(desc))
    ]
    return [GUESSED_SIZE if size == -1 else size for size in sizes]


def run_operator(name, inputs, output_names):
    """Gives the shapes that were allocated for, and the results."""
    attr = own(acl.op.create_attr(), acl.op.destroy_attr)
    stream = own(ok(acl.rt.create_stream()), acl.rt.destroy_stream)
    descs = [tensor(DTYPES[x.dtype.name], x.shape, key) for key, x in inputs.items()]
    on_host = [acl.create_data_buffer(x.ctypes.data, x.nbytes) for x in inputs.values()]
    inferred = [tensor(0, [-2], key) for key in output_names]
    ok(acl.op.infer_shape(name, descs, on_host, len(inferred), inferred, attr))
    for buffer in on_host:
        ok(acl.destroy_data_buffer(buffer))

    largest = [largest_dims(desc) for desc in inferred]
    dtypes = [acl.get_tensor_desc_type(desc) for desc in inferred]
    outputs = list(map(tensor, dtypes, largest))
    sources = [write(device_buffer(x.nbytes), x) for x in inputs.values()]
    targets = [device_buffer(acl.get_tensor_desc_size(desc)) for desc in outputs]
    ok(acl.op.execute_v2(name, descs, sources, outputs, targets, attr, stream))
    ok(acl.rt.synchronize_stream(stream))
    return largest, list(map(read, targets, map(dims_of, outputs), dtypes))


def set_input_dynamic_dims(folder):
    graph = """g (float[1,1,40,A] data, float[1,B] label, float[C,D] mask) => (float[1,1,40,A] y) {
        count = ReduceSum(label)
        labelled = Add(data, count)
        total = ReduceSum(mask)
        y = Mul(labelled, total)
    }"""
    model = Model(
        folder, graph, "data:1,1,40,-1;label:1,-1;mask:-1,-1", "20,20,1,1; 40,40,2,2; 80,60,4,4"
    )
    count = ok(acl.mdl.get_input_dynamic_gear_count(model.desc, -1))
    gears = ok(acl.mdl.get_input_dynamic_dims(model.desc, -1, count))
    (y,) = model.run(*(np.ones(dims, "float32") for dims in [(1, 1, 40, 20), (1, 20), (1, 1)]))
    return {"gears": [gear["dims"] for gear in gears], "shape": y.shape, "mean": float(y.mean())}


def get_output_dims(folder):
    name = "y" * 128
    graph = f"g (float[N,3] x) => (float[N,3] {name}) {{ {name} = Neg(x) }}"
    model = Model(folder, graph, "x:-1,3", "8;2")
    (y,) = model.run(np.ones((2, 3), "float32"))
    dims = ok(acl.mdl.get_output_dims(model.desc, 0))
    real_name = acl.mdl.get_tensor_real_name(model.desc, dims["name"])
    return {"dims": dims, "real_name": real_name, "y": y.tolist()}


def dynamic_shape_operator(folder):
    x, shape = np.array([5, 3, 5, 5], "int32"), np.array([2, 2], "int32")
    calls = {
        "Add": ({"x1": x, "x2": x}, ["y"]),
        "Unique": ({"x": x}, ["y", "idx"]),
        "Reshape": ({"x": x, "shape": shape}, ["y"]),
    }
    for name, (inputs, outputs) in calls.items():
        build_operator(folder, name, ["int32"] * len(inputs), ["int32"] * len(outputs))
    ok(acl.op.set_model_dir(f"{folder}/operators"))
    results = {name: run_operator(name, *call) for name, call in calls.items()}
    return {name: [largest[0], ys[0].tolist()] for name, (largest, ys) in results.items()}


def infer_shape(folder):
    build_operator(folder, "ExampleSum", ["int32"] * 3, ["int32"])
    ok(acl.op.set_model_dir(f"{folder}/operators"))
    x = np.array([1, 2], "int32")
    largest, (z,) = run_operator("ExampleSum", {"x": x, "y0": 10 * x, "y1": 100 * x}, ["z"])
    return {"inferred": largest, "z": z.tolist()}


def subgraph_multi_dims_scope(folder):
    graph = """g (float[H,W,3] image) => (float[1,1,H,W] score, uint8[1,1,H,W] kernel)
        <int64[1] first = {0}, float half = {127}> {
        batch = Unsqueeze(image, first)
        nchw = Transpose<perm = [0, 3, 1, 2]>(batch)
        score = ReduceMean<axes = [1]>(nchw)
        bright = Greater(score, half)
        kernel = Cast<to = 2>(bright)
    }"""
    build_operator(folder, "OCRDetectionPreHandle", ["uint8"], ["uint8", "float", "float"])
    ok(acl.op.set_model_dir(f"{folder}/operators"))
    model = Model(folder, graph, "image:-1,-1,3", "480,480;960,960;1920,1920")
    found = []
    for height, width in [(240, 600), (1200, 480), (96, 3840)]:
        picture = np.zeros((height, width, 3), "uint8")
        picture[: height // 4] = 255
        names = ["resized_img", "h_scale", "w_scale"]
        _, (resized, *scales) = run_operator("OCRDetectionPreHandle", {"img": picture}, names)
        score, kernel = model.run(resized.astype("float32"))
        found.append([score.shape, [round(float(scale), 3) for scale in scales], kernel.mean()])
    return found


if __name__ == "__main__":
    with undo:
        ok(acl.init())
        undo.callback(acl.finalize)
        ok(acl.rt.set_device(0))
        undo.callback(acl.rt.reset_device, 0)
        print(json.dumps(globals()[sys.argv[1]](Path(sys.argv[2]))))
