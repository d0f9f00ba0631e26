"""Reading, editing and compiling OpenVINO's graphs."""

import io
import threading
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import openvino as ov
import openvino.opset13 as ops
from numpy.typing import ArrayLike
from openvino.passes import ConstantFolding, Manager

from streamocr.stages.models.cache import cached, fingerprint
from streamocr.stages.shapes.tensors import Array

Graph: TypeAlias = Any
Node: TypeAlias = Any
Value: TypeAlias = Any
"""One output of a node."""

# OpenVINO swaps the process's locale while it compiles; two at once leave the wrong one behind.
_one_compile_at_a_time = threading.Lock()


def read(path: Path) -> Graph:
    """With every weight as one constant, however the exporter wrote it."""
    graph = ov.Core().read_model(path)
    for node in nodes_of(graph, "Identity"):
        node.output(0).replace(node.input_value(0))
    passes = Manager()
    passes.register_pass(ConstantFolding())
    passes.run_passes(graph)
    return graph


def compiled(core: Any, graph: Graph | Path, threads: int) -> Any:
    """A request that runs `graph`."""
    with _one_compile_at_a_time:
        return core.compile_model(graph, "CPU", _options(threads)).create_infer_request()


def precompiled(core: Any, path: Path, threads: int, cache: Path) -> Any:
    """As `compiled`, in a quarter of the time. OpenVINO's own cache would not notice damage."""

    def export() -> list[bytes]:
        with _one_compile_at_a_time:
            core.compile_model(path, "CPU", _options(threads)).export_model(blob := io.BytesIO())
        return [blob.getvalue()]

    cpu = [core.get_property("CPU", it) for it in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    key = fingerprint((path.name, _options(threads), cpu, ov.get_version()), path)
    try:
        cached([kept := cache / f"compiled-{key}.blob"], export)
        with _one_compile_at_a_time:
            model = core.import_model(kept.read_bytes(), "CPU", _options(threads))
            return model.create_infer_request()
    except (OSError, RuntimeError):  # the cache is read-only or full, or the model has no export
        return compiled(core, path, threads)


def _options(threads: int) -> dict[str, object]:
    return {
        "NUM_STREAMS": 1,
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",  # some processors would default to 16 bits
        "ENABLE_CPU_PINNING": False,  # the lanes and the host stages share the cores
        "ENABLE_HYPER_THREADING": True,
    }


def nodes_of(graph: Graph, kind: str) -> list[Node]:
    return [node for node in graph.get_ordered_ops() if node.get_type_name() == kind]


def kind_of(value: Value) -> str:
    return str(value.get_node().get_type_name())


def source(value: Value, number: int = 0) -> Value:
    return value.get_node().input_value(number)


def constant(value: Value) -> Array | None:
    return value.get_node().get_data() if kind_of(value) == "Constant" else None


def per_channel(values: ArrayLike) -> Node:
    return ops.constant(np.asarray(values, np.float32).reshape(1, -1, 1, 1))


def pointwise(value: Value, weights: Array) -> Value:
    """A matrix, outputs by inputs, applied at each pixel."""
    kernel = ops.constant(np.ascontiguousarray(weights[..., None, None], np.float32))
    return ops.convolution(value, kernel, [1, 1], [0, 0], [0, 0], [1, 1]).output(0)


def redirect(uses: set[Any], value: Value) -> None:
    for use in uses:
        use.replace_source_output(value)
