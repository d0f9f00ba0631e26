"""Finds a graph's output shapes for given input shapes, in milliseconds and without running it."""

import math

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .._core.model import new_session
from . import graph as graphs
from .errors import AtcError

LARGEST_OPERAND = 64  # items; a larger constant is a weight, whose values decide no shape

Shapes = dict[str, list[int]]


class ShapeFinder:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = model
        self._skeleton = _without_weights(model)

    def values(self, inputs: Shapes) -> dict[str, onnx.ValueInfoProto]:
        """The type and shape of every tensor, as far as ONNX's own inference gets."""
        return _infer(self._with_inputs(inputs), inputs)

    def outputs(self, inputs: Shapes) -> list[list[int]]:
        model, names = self._with_inputs(inputs), [out.name for out in self._model.graph.output]
        while True:
            known = {name: graphs.dims_in(value) for name, value in _infer(model, inputs).items()}
            known = {name: dims for name, dims in known.items() if dims is not None}
            known = {name: dims for name, dims in known.items() if -1 not in dims}
            if all(name in known for name in names):
                return [known[name] for name in names]
            if not _fold_constants(model, known):
                return self._run_on_zeros(inputs)

    def _with_inputs(self, inputs: Shapes) -> onnx.ModelProto:
        model = onnx.ModelProto()
        model.CopyFrom(self._skeleton)
        weights = {value.name: graphs.dims_in(value) for value in model.graph.input}
        graphs.set_input_dims(model.graph, weights | inputs)
        return model

    def _run_on_zeros(self, inputs: Shapes) -> list[list[int]]:
        values = graphs.real_inputs(self._model.graph)
        feed = {
            value.name: np.zeros(inputs[value.name], graphs.dtype_in(value)) for value in values
        }
        try:
            results = new_session(self._model.SerializeToString()).run(None, feed)
        except Exception as error:  # ONNX Runtime's errors share no base
            raise AtcError(f"the graph does not run on {inputs}: {error}", "E19999") from error
        return [list(result.shape) for result in results]


def _infer(model: onnx.ModelProto, inputs: Shapes) -> dict[str, onnx.ValueInfoProto]:
    try:
        graph = onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True).graph
    except onnx.shape_inference.InferenceError as error:
        reason = str(error).splitlines()[0]
        raise AtcError(f"the graph does not fit {inputs}: {reason}", "E19999") from error
    return {value.name: value for value in (*graph.input, *graph.value_info, *graph.output)}


def _without_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    """Weights become inputs, so that the model is cheap to copy."""
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    nodes = []
    for node in model.graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            constants[node.output[0]] = tensor = onnx.TensorProto()
            tensor.CopyFrom(node.attribute[0].t)
            tensor.name = node.output[0]
        else:
            nodes.append(node)
    inputs, operands = graphs.real_inputs(model.graph), []
    for name, tensor in constants.items():
        if math.prod(tensor.dims) <= LARGEST_OPERAND:
            operands.append(tensor)
        else:
            inputs.append(helper.make_tensor_value_info(name, tensor.data_type, tensor.dims))
    graph = helper.make_graph(nodes, "skeleton", inputs, model.graph.output, operands)
    return helper.make_model(graph, opset_imports=model.opset_import)


def _fold_constants(model: onnx.ModelProto, shapes: Shapes) -> bool:
    """Works out the shape arithmetic that inference cannot follow. False if there was none."""
    graph, opsets = model.graph, {"": graphs.opset_of(model)}
    constants = {tensor.name: tensor for tensor in graph.initializer}
    outputs = {value.name for value in graph.output}
    folded = []
    for position, node in enumerate(graph.node):
        feed = _operands(node, constants, shapes)
        if feed is not None and outputs.isdisjoint(node.output):
            for name, result in zip(node.output, _evaluate(node, opsets, feed), strict=True):
                constants[name] = numpy_helper.from_array(np.asarray(result), name)
                graph.initializer.append(constants[name])
            folded.append(position)
    for position in reversed(folded):
        del graph.node[position]
    return bool(folded)


def _operands(node: onnx.NodeProto, constants: dict, shapes: Shapes) -> dict | None:
    if node.op_type in ("Shape", "Size") and node.input[0] in shapes:
        return {node.input[0]: np.broadcast_to(np.float32(0), shapes[node.input[0]])}
    names = [name for name in node.input if name]
    if all(name in constants for name in names) and node.op_type not in ("If", "Loop", "Scan"):
        return {name: numpy_helper.to_array(constants[name]) for name in names}
    return None


def _evaluate(node: onnx.NodeProto, opsets: dict[str, int], feed: dict) -> list[np.ndarray]:
    if node.op_type == "Identity":  # Paddle's exports have hundreds
        return list(feed.values())
    from onnx.reference import ReferenceEvaluator  # slow to import, and seldom needed

    inputs = [helper.make_empty_tensor_value_info(name) for name in feed]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
    graph = helper.make_graph([node], "node", inputs, outputs)
    return ReferenceEvaluator(graph, opsets=opsets).run(None, feed)
