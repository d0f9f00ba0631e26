"""Ascend operators as ONNX graphs, so that an operator's scope runs on every device."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper

from stages.models.model import Operator

OPSET = helper.make_opsetid("", 18)


class Counterpart(NamedTuple):
    type: str
    attributes: Mapping[str, Any] = {}


def counterpart(operator: Operator, inputs: Mapping[str, str]) -> onnx.ModelProto | None:
    """One that is not listed in `_translated` is taken to be the ONNX operator of its name."""
    try:
        kind, attributes = _translated(operator)
    except KeyError as error:
        raise ValueError(f"operator {operator.type} needs the attribute {error}") from None
    if not onnx.defs.has(kind):
        return None
    raw = [f"streamocr.{name}" for name in operator.outputs]
    nodes = [helper.make_node(kind, list(inputs), _placed(operator, raw), **attributes)]
    if _gives_a_row_for_each_element(operator):
        nodes.append(helper.make_node("Transpose", raw, ["streamocr.rows"], perm=[1, 0]))
        raw = ["streamocr.rows"]
    for value, (name, dtype) in zip(raw, operator.outputs.items(), strict=True):
        nodes.append(helper.make_node("Cast", [value], [name], to=_element(dtype)))
    graph = helper.make_graph(nodes, operator.type, _values(inputs), _values(operator.outputs))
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
        case "SoftmaxV2":
            return Counterpart("Softmax", {"axis": given.get("axes", [-1])[0]})
        case "TransposeD":
            return Counterpart("Transpose", {"perm": given["perm"]})
        case "Cast":  # every output is cast to its type anyway
            return Counterpart("Identity")
        case "RealDiv":
            return Counterpart("Div")
        case "Unique":
            return Counterpart("Unique", {"sorted": 0})
        case "NonZero" | "Where":
            return Counterpart("NonZero")
    return Counterpart(operator.type, given)


def _placed(operator: Operator, outputs: list[str]) -> list[str]:
    """Ascend's second output of Unique is ONNX's third."""
    if operator.type == "Unique":
        return [outputs[0], "streamocr.first", *outputs[1:]]
    return outputs


def _gives_a_row_for_each_element(operator: Operator) -> bool:
    """ONNX's NonZero gives a row for each axis."""
    if operator.type == "NonZero":
        return not operator.attributes.get("transpose")
    return operator.type == "Where"


def _values(dtypes: Mapping[str, str]) -> list[onnx.ValueInfoProto]:
    return [helper.make_tensor_value_info(name, _element(it), None) for name, it in dtypes.items()]


def _element(dtype: str) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
