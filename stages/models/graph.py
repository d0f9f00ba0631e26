"""Moves the pixel work before a network, and the reduction after it, into its graph.

Graphs are read by structure, never by node name, so that any export gets the same treatment.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, numpy_helper

from streamocr.stages.errors import ModelError
from streamocr.stages.models.dictionary import alphabet_beside, alphabet_of
from streamocr.stages.models.model import KERNELS, TEXT_SCORE, Role
from streamocr.stages.shapes.gears import INPUT

RANKS = {"detector": 4, "recognizer": 3}


def load(source: Path, *, weights: bool = True) -> onnx.ModelProto:
    try:
        return onnx.load(source, format="protobuf", load_external_data=weights)
    except DecodeError as error:
        raise ModelError(f"{source} is damaged or is not an ONNX model") from error


def inputs_of(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    weights = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in weights]


def rewrite(
    source: Path, role: Role, pixel_type: str, threshold: float
) -> tuple[onnx.ModelProto, list[str]]:
    """The prepared graph and, for a recogniser, the text of each class."""
    model = load(source)
    graph = model.graph
    inputs, outputs = inputs_of(graph), list(graph.output)
    has_kernels = role == "detector" and len(outputs) == 2
    if len(inputs) != 1 or not (has_kernels or [len(_dims(v)) for v in outputs] == [RANKS[role]]):
        raise ModelError(f"{source} does not have the input and output of a PP-OCR {role}")
    alphabet = _alphabet(model, source) if role == "recognizer" else []
    network = list(graph.node)
    opset = max(
        (it.version for it in model.opset_import if it.domain in ("", "ai.onnx")), default=0
    )
    model.ir_version = max(model.ir_version, 4)  # before it, every constant had to be an input too
    del graph.node[:], graph.output[:], graph.value_info[:], model.metadata_props[:]

    _add_pixel_input(graph, inputs[0], pixel_type, normalised=not has_kernels)
    graph.node.extend(network)
    if has_kernels:
        _name_kernels(graph, outputs)
    elif role == "detector":
        _add_threshold(graph, outputs[0].name, threshold)
    else:
        _add_argmax(graph, outputs[0].name, space=len(alphabet) - 1, opset=opset)
    return model, alphabet


def _add_pixel_input(
    graph: onnx.GraphProto, old: onnx.ValueInfoProto, pixel_type: str, *, normalised: bool
) -> None:
    """RGB in 0..255, channels last, becomes channels first and, if `normalised`, BGR in -1..1."""
    element = helper.np_dtype_to_tensor_dtype(np.dtype(pixel_type))
    dims: list[str | int] = ["batch", _dims(old)[2] or "height", "width", 3]
    planes = _node(graph, "Transpose", [INPUT], perm=[0, 3, 1, 2])
    floats = _node(graph, "Cast", [planes], "" if normalised else old.name, to=TensorProto.FLOAT)
    if normalised:
        bgr = _node(graph, "Gather", [floats, _constant(graph, [2, 1, 0], "int64")], axis=1)
        scaled = _node(graph, "Mul", [bgr, _constant(graph, 2 / 255)])
        _node(graph, "Sub", [scaled, _constant(graph, 1)], output=old.name)
    graph.input.remove(old)
    graph.input.append(helper.make_tensor_value_info(INPUT, element, dims))


def _name_kernels(graph: onnx.GraphProto, outputs: list[onnx.ValueInfoProto]) -> None:
    """A PSE or PAN network gives its own `score` and `kernel`: so named, or else in that order."""
    score, kernel = sorted(outputs, key=lambda value: "kernel" in value.name.lower())
    for value, name in ((score, TEXT_SCORE), (kernel, KERNELS)):
        _node(graph, "Identity", [value.name], output=name)
        graph.output.append(helper.make_value_info(name, value.type))


def _add_threshold(graph: onnx.GraphProto, probability: str, threshold: float) -> None:
    above = _node(graph, "Greater", [probability, _constant(graph, threshold)])
    _output(graph, "score", probability, TensorProto.FLOAT, ["batch", 1, "height", "width"])
    _output(graph, "kernel", above, TensorProto.UINT8, ["batch", 1, "height", "width"])


def _add_argmax(graph: onnx.GraphProto, probabilities: str, space: int, opset: int) -> None:
    best = _node(graph, "ArgMax", [probabilities], axis=2, keepdims=1)
    if opset >= 11:  # this spares a second pass over every class
        score = _node(graph, "GatherElements", [probabilities, best], axis=2)
    else:
        score = _node(graph, "ReduceMax", [probabilities], axes=[2], keepdims=1)
    _output(graph, "score", score, TensorProto.FLOAT, ["batch", "steps", 1])
    spacing = _node(graph, "Gather", [probabilities, _constant(graph, [space], "int64")], axis=2)
    _output(graph, "space", spacing, TensorProto.FLOAT, ["batch", "steps", 1])
    _output(graph, "classes", best, TensorProto.INT32, ["batch", "steps", 1])


def _alphabet(model: onnx.ModelProto, source: Path) -> list[str]:
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    if "character" in metadata:
        alphabet = alphabet_of(metadata["character"].removesuffix("\n").split("\n"))
    else:
        alphabet = alphabet_beside(source)
    classes = _dims(model.graph.output[0])[-1]
    if classes and classes != len(alphabet):
        raise ModelError(f"{source} has {classes} classes, but its dictionary {len(alphabet)}")
    return alphabet


def _dims(value: onnx.ValueInfoProto) -> list[int]:
    """Zero stands for a dynamic axis."""
    return [max(dim.dim_value, 0) for dim in value.type.tensor_type.shape.dim]


def _node(
    graph: onnx.GraphProto, operator: str, inputs: list[str], output: str = "", **attributes: Any
) -> str:
    output = output or f"streamocr.node.{len(graph.node)}"
    graph.node.append(helper.make_node(operator, inputs, [output], **attributes))
    return output


def _constant(graph: onnx.GraphProto, value: object, dtype: str = "float32") -> str:
    name = f"streamocr.constant.{len(graph.initializer)}"
    graph.initializer.append(numpy_helper.from_array(np.array(value, dtype), name))
    return name


def _output(
    graph: onnx.GraphProto, name: str, value: str, element: int, dims: list[str | int]
) -> None:
    _node(graph, "Cast", [value], output=name, to=element)
    graph.output.append(helper.make_tensor_value_info(name, element, dims))
