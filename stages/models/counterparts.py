"""Ascend operators as ONNX graphs, so that an operator's scope runs on every device."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper

from streamocr.stages.models.model import Operator
from streamocr.stages.shapes.tensors import TensorSpec

OPSET = helper.make_opsetid("", 18)


class Counterpart(NamedTuple):
    type: str
    attributes: Mapping[str, Any] = {}


def counterpart(operator: Operator, inputs: Mapping[str, TensorSpec]) -> onnx.ModelProto | None:
    """One that is not listed in `_translated` is taken to be the ONNX operator of its name."""
    try:
        kind, attributes = _translated(operator)
    except KeyError as error:
        raise ValueError(f"operator {operator.type} needs the attribute {error}") from None
    if not _is_valid(helper.make_node(kind, [*inputs], [*operator.outputs], **attributes)):
        return None  # OpenVINO would run it, and ignore whatever it does not know
    nodes: list[onnx.NodeProto] = []

    def then(kind: str, given: Sequence[str], count: int = 1, **attributes: Any) -> list[str]:
        made = [f"streamocr.{len(nodes)}.{number}" for number in range(count)]
        nodes.append(helper.make_node(kind, given, made, **attributes))
        return made

    if kind == "Unique":  # ONNX Runtime has it only for wide types
        wide = "float64" if any("float" in it.dtype for it in inputs.values()) else "int64"
        values, _, places = then(kind, then("Cast", [*inputs], to=_element(wide)), 3, sorted=0)
        results = [values, places][: len(operator.outputs)]
    else:
        results = then(kind, list(inputs), len(operator.outputs), **attributes)
    if kind == "NonZero" and not operator.attributes.get("transpose"):
        results = then("Transpose", results, perm=[1, 0])  # Ascend gives a row for each element
    for result, (name, dtype) in zip(results, operator.outputs.items(), strict=True):
        nodes.append(helper.make_node("Cast", [result], [name], to=_element(dtype)))
    taken = [_value(name, spec.dtype, _dims(spec)) for name, spec in inputs.items()]
    made = [_value(name, dtype, None) for name, dtype in operator.outputs.items()]
    graph = helper.make_graph(nodes, operator.type, taken, made)
    version = helper.find_min_ir_version_for([OPSET])
    return helper.make_model(graph, opset_imports=[OPSET], ir_version=version)


def _translated(operator: Operator) -> Counterpart:
    given: Mapping[str, Any] = operator.attributes
    match operator.type:
        case "ConcatD":
            return Counterpart("Concat", {"axis": given["concat_dim"]})
        case "SplitD":
            split = {"axis": given["split_dim"], "num_outputs": given["num_split"]}
            return Counterpart("Split", split)
        case "SoftmaxV2" if len(axes := np.ravel(given.get("axes", -1)).tolist()) == 1:
            return Counterpart("Softmax", {"axis": axes[0]})
        case "TransposeD":
            return Counterpart("Transpose", {"perm": given["perm"]})
        case "Cast":  # every output is cast to its type anyway
            return Counterpart("Identity")
        case "RealDiv":
            return Counterpart("Div")
        case "NonZero" | "Where":
            return Counterpart("NonZero")
    return Counterpart(operator.type, given)


def _is_valid(node: onnx.NodeProto) -> bool:
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = onnx.IR_VERSION, {"": OPSET.version}
    try:
        onnx.checker.check_node(node, context)
    except onnx.checker.ValidationError:
        return False
    return True


def _dims(spec: TensorSpec) -> list[int | None]:
    return [None if axis.dim < 0 else axis.dim for axis in spec.axes]


def _value(name: str, dtype: str, dims: list[int | None] | None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, _element(dtype), dims)


def _element(dtype: str) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
