"""Turns an ONNX model and the flags into an `.om` file."""

import argparse
import contextlib
import hashlib
from pathlib import Path

import onnx

from .._core import om
from .._core.settings import Settings
from .._core.tasks import size_of
from . import aipp
from . import graph as graphs
from .errors import AtcError, require
from .gears import Shapes, read_plan
from .inference import ShapeFinder

OUTPUT_TYPES = {"FP32": "float32", "FP16": "float16", "DOUBLE": "float64"} | {
    f"{sign}INT{bits}": f"{sign.lower()}int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)
}
NEWEST_IR = 10  # covers every supported opset, and ONNX Runtime may not know a later one


def convert_model(flags: argparse.Namespace, settings: Settings, stamp: dict) -> dict[Path, bytes]:
    conversion = Conversion(flags, settings)
    header = conversion.header()
    graph = conversion.model.SerializeToString()
    host = f"{flags.host_env_os}_{flags.host_env_cpu}" if header["mode"] == "range" else None
    header |= stamp | {"host": host, "digest": hashlib.sha256(graph).hexdigest()}
    return {
        Path(f"{flags.output}_{host}.om" if host else f"{flags.output}.om"): om.pack(header, graph)
    }


class Conversion:
    def __init__(self, flags: argparse.Namespace, settings: Settings) -> None:
        self.flags, self.settings = flags, settings
        self.model = graphs.load(Path(flags.model))
        self.model.ir_version = min(self.model.ir_version, NEWEST_IR)
        graph = self.model.graph
        self.inputs = {value.name: value for value in graphs.real_inputs(graph)}
        self.plan = read_plan(flags, {n: graphs.dims_in(v) for n, v in self.inputs.items()})
        self.declared = {value.name: graphs.dims_in(value) for value in graph.output}
        self.producers = {
            name: (node.name or f"{node.op_type}_{position}", port, node.op_type)
            for position, node in enumerate(graph.node)
            for port, name in enumerate(node.output)
        }
        self.aipp = {}
        if flags.insert_op_conf:
            self.aipp = aipp.read_configs(flags.insert_op_conf, self.plan, list(self.inputs))
        self.fp16_inputs = _items(flags.input_fp16_nodes)
        require(self.inputs.keys() >= {*self.fp16_inputs}, "--input_fp16_nodes names no input")
        if flags.out_nodes:
            self._cut_at(_items(flags.out_nodes))
        graphs.set_input_dims(graph, self.plan.dims())
        self.finder = ShapeFinder(self.model)
        self.values = self.finder.values(self.plan.dims())
        self.shaped_by_data = graphs.shaped_by_data(graph)
        self._check_graph()

    def header(self) -> dict:
        gears = [self._gear(values) for values in self.plan.gears]
        largest = gears or self._largest_in_range()
        return {
            "mode": self.plan.mode,
            "format": self.plan.format,
            "joined_dims": _joined(self.plan.dims()),
            "gears": gears,
            "inputs": [
                self._input(name, [gear["inputs"][index] for gear in largest])
                for index, name in enumerate(self.inputs)
            ],
            "outputs": [
                self._output(value.name, [g["outputs"][index] for g in largest if g["outputs"]])
                for index, value in enumerate(self.model.graph.output)
            ],
        }

    def _check_graph(self) -> None:
        types = {name: value.type.tensor_type.elem_type for name, value in self.values.items()}
        graphs.check_resizes(self.model, types)
        if self.shaped_by_data:
            message = f"no gears: the inputs do not fix the shape after {self.shaped_by_data[0]}"
            require(self.plan.mode in ("static", "range"), message)
            self.plan.mode, self.plan.gears = "range", []
        supported = self.plan.mode != "range" or self.flags.chip.shape_ranges
        require(supported, f"{self.flags.soc_version} does not support shape ranges")

    def _cut_at(self, places: list[str]) -> None:
        tensors = {f"{node}:{port}": name for name, (node, port, _) in self.producers.items()}
        tensors |= {name: name for name in self.producers}
        require(tensors.keys() >= {*places}, "--out_nodes names no node:port of the graph")
        del self.model.graph.output[:]
        self.model.graph.output.extend(onnx.ValueInfoProto(name=tensors[each]) for each in places)

    def _gear(self, values: tuple[int, ...]) -> dict:
        shapes = self.plan.shapes(values)
        outputs = self.finder.outputs(shapes)
        require(
            all(min(dims, default=1) > 0 for dims in outputs), f"{shapes} gives an empty output"
        )
        inputs = self._client_shapes(shapes)
        return {"values": values, "joined": _joined(shapes), "inputs": inputs, "outputs": outputs}

    def _largest_in_range(self) -> list[dict]:
        shapes = {name: [high for _, high in axes] for name, axes in self.plan.axes.items()}
        outputs = None
        if -1 not in _joined(shapes) and not self.shaped_by_data:
            with contextlib.suppress(AtcError):  # the top of a range need not be a valid shape
                outputs = self.finder.outputs(shapes)
        return [{"inputs": self._client_shapes(shapes), "outputs": outputs}]

    def _client_shapes(self, shapes: Shapes) -> list[list[int]]:
        return [self._client_dims(name, shapes[name]) for name in self.inputs]

    def _client_dims(self, name: str, dims: list[int]) -> list[int]:
        config = self.aipp.get(name)
        return aipp.client_dims(dims, config, self.plan.format) if config else dims

    def _input(self, name: str, shapes: list[list[int]]) -> dict:
        dtype, config = self._input_dtype(name), self.aipp.get(name)
        dims = self._client_dims(name, self.plan.dims()[name])
        return {
            "name": name,
            "dtype": dtype,
            "dims": dims,
            "size": max(size_of(dtype, shape) for shape in shapes),
            "format": "NHWC" if config else self.plan.format.replace("NCDHW", "ND"),
            "ranges": [(size, size) for size in dims] if config else self.plan.axes[name],
            "graph_name": name,
            "graph_dtype": graphs.dtype_in(self.inputs[name]),
            "aipp": config,
        }

    def _input_dtype(self, name: str) -> str:
        if name in self.aipp:
            require(name not in self.fp16_inputs, f"--input_fp16_nodes excludes AIPP on {name!r}")
            return "uint8"
        dtype = graphs.dtype_in(self.inputs[name])
        message = f"input {name!r} is uint8, which is documented only through AIPP"
        require(dtype != "uint8" or self.settings.uint8_input, message)
        return "float16" if name in self.fp16_inputs else dtype

    def _output(self, name: str, shapes: list[list[int]]) -> dict:
        node, port, operator = self.producers.get(name, (name, 0, ""))
        dtype = self._output_dtype(name, f"{node}:{port}", operator)
        largest = max(shapes, key=lambda shape: size_of(dtype, shape), default=[-1])
        named_by_node = f"{node}:{port}" in _items(self.flags.out_nodes)
        return {
            "name": f"{node}:{port}" if named_by_node else f"{node}:{port}:{name}",
            "dtype": dtype,
            "dims": self._open_dims(name) if self.plan.mode == "range" else largest,
            "size": size_of(dtype, largest),
            "graph_name": name,
        }

    def _open_dims(self, name: str) -> list[int]:
        candidates = (graphs.dims_in(self.values[name]), self.declared.get(name), [-2])
        return next(dims for dims in candidates if dims is not None)

    def _output_dtype(self, name: str, place: str, operator: str) -> str:
        for item in _items(self.flags.output_type):
            target, _, wanted = item.rpartition(":")
            require(wanted in OUTPUT_TYPES, f"--output_type cannot be {wanted!r}")
            listed = not target or target in _items(self.flags.out_nodes)
            require(listed, f"--output_type names {target!r}, which is not in --out_nodes")
            if target in ("", place):
                return OUTPUT_TYPES[wanted]
        if operator == "ArgMax" and self.settings.version < 8:
            return "int32"
        return graphs.dtype_in(self.values[name])


def _items(text: str | None) -> list[str]:
    return [item.strip() for item in (text or "").split(";") if item.strip()]


def _joined(shapes: Shapes) -> list[int]:
    return [size for dims in shapes.values() for size in dims]
