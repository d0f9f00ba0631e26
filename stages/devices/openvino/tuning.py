"""Rewrites the parts of a prepared OCR graph that OpenVINO runs slowly on a CPU.

Each rewrite looks for a structure, and leaves a graph that lacks it as it was.
"""

import math

import numpy as np
import openvino as ov
import openvino.opset13 as ops

from streamocr.stages.devices.openvino.graphs import (
    Graph,
    Value,
    constant,
    kind_of,
    nodes_of,
    per_channel,
    pointwise,
    redirect,
    source,
)
from streamocr.stages.shapes.tensors import Array

GROUP = 128  # classes that the search for the likeliest takes at a time
NEVER = -100.0  # the logit of the classes that fill the last group


def tuned(graph: Graph) -> Graph:
    _fold_colours(graph)
    _merge_gates(graph)
    outputs = {output.any_name: source(output) for output in graph.outputs}
    outputs = _likeliest_classes(graph) if "classes" in outputs else _enlarged_last(outputs)
    results = []
    for output in graph.outputs:
        value = outputs.get(output.any_name, source(output))
        results.append(ops.result(value))
        results[-1].output(0).set_names({output.any_name})
    return ov.Model(results, graph.get_parameters())


def _fold_colours(graph: Graph) -> None:
    """The first convolution takes over the scaling and the order of the channels."""
    first = nodes_of(graph, "Convolution")[0]
    weights = constant(first.input_value(1))
    if weights is not None and kind_of(first.input_value(0)) == "Subtract":
        planes = ops.convert(ops.transpose(graph.get_parameters()[0], [0, 3, 1, 2]), "f32")
        first.set_argument(0, ops.subtract(planes, np.float32(127.5)).output(0))
        first.set_argument(1, ops.constant(weights[:, ::-1] / np.float32(127.5)).output(0))


def _merge_gates(graph: Graph) -> None:
    """x + x * gate becomes x * (1 + gate), which passes over the picture once."""
    for node in nodes_of(graph, "Add"):
        plain, gated = node.input_values()
        if kind_of(gated) == "Multiply" and source(gated) == plain:
            merged = ops.multiply(plain, ops.add(source(gated, 1), np.float32(1)))
            redirect(node.output(0).get_target_inputs(), merged.output(0))


def _enlarged_last(outputs: dict[str, Value]) -> dict[str, Value]:
    """A detector's last layers work on few channels at full size, which wastes the vector units.

    Here they keep the pixels of each block side by side in the channels, and unpack them last.
    """
    packed: dict[Value, tuple[Value, int] | None] = {}

    def pack(value: Value) -> tuple[Value, int] | None:
        """The value in packed form, and the side of its blocks."""
        if value not in packed:
            packed[value] = None
            if _doubles(value):
                packed[value] = _doubled(value, *pack(source(value)) or (source(value), 1))
            elif _is_per_pixel(value) and (inner := pack(source(value))):
                packed[value] = _on_blocks(value, *inner), inner[1]
        return packed[value]

    found = {name: pack(value) for name, value in outputs.items()}
    return {
        name: ops.depth_to_space(it[0], "blocks_first", it[1]).output(0)
        for name, it in found.items()
        if it
    }


def _doubles(value: Value) -> bool:
    if kind_of(value) != "ConvolutionBackpropData":
        return False
    node, weights = value.get_node(), constant(source(value, 1))
    given = node.get_attributes()
    plain = given["strides"] == [2, 2] and not any(given["pads_begin"] + given["pads_end"])
    return plain and weights is not None and weights.shape[2:] == (2, 2)


def _doubled(value: Value, blocks: Value, side: int) -> tuple[Value, int]:
    weights, same = source(value, 1).get_node().get_data(), np.eye(side)
    matrix = np.einsum("iopq,ya,xb->ypxqoabi", weights, same, same)
    return pointwise(blocks, matrix.reshape(4 * side**2 * weights.shape[1], -1)), 2 * side


def _is_per_pixel(value: Value) -> bool:
    kinds = ("Add", "Convert", "ConvertLike", "Greater", "Relu", "Sigmoid")
    others = map(constant, value.get_node().input_values()[1:])
    return kind_of(value) in kinds and all(
        it is not None and math.prod(it.shape[-2:]) == 1 for it in others
    )


def _on_blocks(value: Value, blocks: Value, side: int) -> Value:
    others = [it.get_node().get_data() for it in value.get_node().input_values()[1:]]
    tiled = [per_channel(np.tile(it.ravel(), side**2 if it.size > 1 else 1)) for it in others]
    if kind_of(value).startswith("Convert"):
        return ops.convert(blocks, value.get_element_type()).output(0)
    return getattr(ops, kind_of(value).lower())(blocks, *tiled).output(0)


def _likeliest_classes(graph: Graph) -> dict[str, Value]:
    """A recogniser's outputs, without a softmax or a search over its thousands of classes.

    The head becomes a convolution, so that it can be quantised. One pass finds the best of each
    group of classes, and the rest looks only at those and at the winner's own group. The classes
    left out of the softmax are each far below one that is in it.
    """
    head = _linear_head(graph)
    if head is None:
        return {}
    features, weights, bias = head
    members, spare = -(-len(bias) // GROUP), -len(bias) % GROUP
    columns = ops.unsqueeze(ops.transpose(features, [0, 2, 1]), 2)
    products = pointwise(columns, np.pad(weights.T, ((0, spare), (0, 0))))
    flat = ops.add(products, per_channel(np.pad(bias, (0, spare), constant_values=NEVER)))
    logits = ops.reshape(flat, [0, members, GROUP, -1], True)  # batch, member, group, step

    bests = ops.reduce_max(logits, [1], True)
    group = ops.topk(bests, 1, 2, "max", "value").output(1)
    rivals = ops.gather_elements(logits, ops.tile(group, [1, members, 1, 1]), 2)
    top, member = ops.topk(rivals, 1, 1, "max", "value").outputs()

    def odds(value: Value) -> Value:
        return ops.exp(ops.subtract(value, top))

    both = ops.add(ops.reduce_sum(odds(bests), [2], True), ops.reduce_sum(odds(rivals), [1], True))
    total = ops.subtract(both, np.float32(1))  # the winner is in both sums
    space_member, space_group = divmod(len(bias) - 1, GROUP)
    space = ops.gather(ops.gather(logits, [space_member], 1), [space_group], 2)
    outputs = {
        "classes": ops.add(ops.multiply(member, np.int32(GROUP)), group),
        "score": ops.divide(np.float32(1), total),
        "space": ops.divide(odds(space), total),
    }
    return {name: ops.reshape(it, [0, -1, 1], True).output(0) for name, it in outputs.items()}


def _linear_head(graph: Graph) -> tuple[Value, Array, Array] | None:
    """The features, weights and bias that the last softmax is taken of."""
    for softmax in nodes_of(graph, "Softmax")[-1:]:
        logits = softmax.input_value(0)
        while kind_of(logits) == "Reshape":
            logits = source(logits)
        if kind_of(logits) == "Add" and kind_of(product := source(logits)) == "MatMul":
            weights, bias = constant(source(product, 1)), constant(source(logits, 1))
            if weights is not None and bias is not None:
                return source(product), weights, bias.ravel()
    return None
