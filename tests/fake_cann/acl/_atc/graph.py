"""What ATC accepts of an ONNX graph."""

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import helper

from .._core import codes
from .errors import AtcError, require

OPSETS = range(11, 19)
DEFAULT_DOMAINS = ("", "ai.onnx")
# The inputs whose values, and not just shapes, decide the shape of an operator's output.
SHAPE_OPERANDS = {
    "NonZero": [0],
    "Unique": [0],
    "Compress": [1],
    "NonMaxSuppression": [0, 1],
    "ConstantOfShape": [0],
    "Range": [0, 1, 2],
    "Slice": [1, 2, 3, 4],
    **{name: [1] for name in ("Reshape", "Expand", "Tile", "TopK", "Pad", "OneHot", "Split")},
}


def load(path: Path) -> onnx.ModelProto:
    try:
        model = onnx.load(path, format="protobuf")
    except (DecodeError, onnx.checker.ValidationError) as error:
        raise AtcError(f"{path} is not an ONNX model: {error}", "E10041") from error
    opset = opset_of(model)
    require(opset in OPSETS, f"opset {opset} is not supported; use 11 to 18", "E16005")
    for node in model.graph.node:
        known = node.domain in DEFAULT_DOMAINS and onnx.defs.has(node.op_type, opset)
        require(known, f"no parser is registered for operator {node.op_type}", "E19010")
    return model


def opset_of(model: onnx.ModelProto) -> int:
    return next((each.version for each in model.opset_import if each.domain in DEFAULT_DOMAINS), 0)


def real_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    weights = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in weights]


def dims_in(value: onnx.ValueInfoProto) -> list[int] | None:
    tensor = value.type.tensor_type
    if not tensor.HasField("shape"):
        return None
    return [dim.dim_value if dim.HasField("dim_value") else -1 for dim in tensor.shape.dim]


def dtype_in(value: onnx.ValueInfoProto) -> str:
    element = value.type.tensor_type.elem_type
    name = helper.tensor_dtype_to_np_dtype(element).name if element else None
    require(name in codes.DTYPE_NUMBERS, f"{value.name!r} has an unsupported type")
    return name


def set_input_dims(graph: onnx.GraphProto, shapes: dict[str, list[int]]) -> None:
    """Also forgets every shape that followed from the old ones."""
    for value in real_inputs(graph):
        dims = [None if size == -1 else size for size in shapes[value.name]]
        value.type.CopyFrom(helper.make_tensor_type_proto(value.type.tensor_type.elem_type, dims))
    for value in graph.output:
        if dims_in(value) is not None:
            value.type.tensor_type.ClearField("shape")
    del graph.value_info[:]


def shaped_by_data(graph: onnx.GraphProto) -> list[str]:
    """The operators whose output shape is not fixed by the shapes of the graph's inputs."""
    data = _downstream_of_inputs(graph, stop_at=("Shape", "Size"))
    return [
        node.op_type
        for node in graph.node
        if any(name in data for name in _operands(node, SHAPE_OPERANDS.get(node.op_type, [])))
    ]


def check_resizes(model: onnx.ModelProto, types: dict[str, int]) -> None:
    variable = _downstream_of_inputs(model.graph, stop_at=())
    floats = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16)
    for node in model.graph.node:
        if node.op_type == "Resize":
            mode = next((each.s for each in node.attribute if each.name == "mode"), b"nearest")
            constant = variable.isdisjoint(_operands(node, [2, 3]))
            require(opset_of(model) != 13, "Resize is not supported in opset 13", "E19010")
            require(mode in (b"nearest", b"linear"), "Resize must be nearest or linear")
            require(constant, "the scales and sizes of Resize must be constants")
            require(types.get(node.input[0], floats[0]) in floats, "Resize needs a float input")


def _operands(node: onnx.NodeProto, positions: list[int]) -> list[str]:
    return [node.input[position] for position in positions if position < len(node.input)]


def _downstream_of_inputs(graph: onnx.GraphProto, stop_at: tuple[str, ...]) -> set[str]:
    reached = {value.name for value in real_inputs(graph)}
    for node in graph.node:
        if node.op_type not in stop_at and not reached.isdisjoint(node.input):
            reached.update(filter(None, node.output))
    return reached
