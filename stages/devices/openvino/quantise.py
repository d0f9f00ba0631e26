"""Turns a graph's dense convolutions into 8-bit ones, from what they see of a few pictures.

Depthwise convolutions, gates, attention and the residual path stay in floats: they take little
of the time, and would lose the most.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import openvino as ov
import openvino.opset13 as ops
from numpy.lib.stride_tricks import sliding_window_view

from streamocr.stages.devices.openvino.graphs import (
    Graph,
    Node,
    Value,
    constant,
    kind_of,
    nodes_of,
    per_channel,
    redirect,
)
from streamocr.stages.devices.openvino.rounding import LEVELS, Code, Moments, rounded
from streamocr.stages.shapes.gears import CHANNELS
from streamocr.stages.shapes.tensors import Array

PATCHES = 384  # sampled from each batch, for each convolution
# For each channel. A detector's deepest layers see fewer, which says little about real scenes.
LEAST_PIXELS = 16


def quantised(
    graph: Graph, batches: Iterable[Array], compile_graph: Callable[[Graph], Any]
) -> Graph:
    graph = graph.clone()
    quantiser = _Quantiser(list(filter(_is_worth_it, nodes_of(graph, "Convolution"))))
    watched = ov.Model(list(map(ops.result, quantiser.watched)), graph.get_parameters())
    request = compile_graph(watched)
    for batch in batches:
        quantiser.observe(request.infer(batch, share_outputs=True).to_tuple())
    quantiser.rewrite()
    return ov.Model(graph.get_results(), graph.get_parameters()).clone()


def _is_worth_it(convolution: Node) -> bool:
    """Not the first, which sees only the colours, nor those in or before a gate.

    A gate spreads an error in its average over the whole picture.
    """
    users = (use.get_node() for use in convolution.output(0).get_target_inputs())
    if any(user.get_type_name() == "ReduceMean" for user in users):
        return False
    kernel = constant(convolution.input_value(1))
    wide = convolution.get_input_partial_shape(0)[3].is_dynamic
    return wide and kernel is not None and kernel.shape[1] > CHANNELS


def _copied_from(value: Value) -> list[Value]:
    """The inputs of a node that only moves values, and so can work on integers just as well."""
    node = value.get_node()
    if kind_of(value) == "Concat" and node.get_attributes()["axis"] == 1:
        return list(node.input_values())
    nearest = kind_of(value) == "Interpolate" and node.get_attributes()["mode"] == "nearest"
    return [node.input_value(0)] if nearest and len(value.get_target_inputs()) == 1 else []


def _origins(value: Value) -> list[Value]:
    return [origin for it in _copied_from(value) for origin in _origins(it)] or [value]


class _Quantiser:
    def __init__(self, convolutions: list[Node]) -> None:
        self._layers = [
            (node, kernel, Moments.empty(kernel[0].size))
            for node in convolutions
            for kernel in [node.input_value(1).get_node().get_data()]
        ]
        inputs = [node.input_value(0) for node in convolutions]
        self.watched = list(
            dict.fromkeys(it for value in inputs for it in [value, *_origins(value)])
        )
        self._low: dict[Value, Array] = {}
        self._high: dict[Value, Array] = {}
        self._pixels = Counter[Value]()
        self._random = np.random.default_rng(0)
        self._encoded: dict[tuple[Value, bool], tuple[Value, Code]] = {}

    def observe(self, tensors: Iterable[Array]) -> None:
        seen = dict(zip(self.watched, tensors, strict=True))
        for value, tensor in seen.items():
            self._pixels[value] += tensor[:, 0].size
            self._low[value] = np.minimum(self._low.get(value, 0), tensor.min(axis=(0, 2, 3)))
            self._high[value] = np.maximum(self._high.get(value, 0), tensor.max(axis=(0, 2, 3)))
        for node, kernel, moments in self._layers:
            windows = sliding_window_view(seen[node.input_value(0)], kernel.shape[2:], (2, 3))
            n, y, x = (self._random.integers(windows.shape[at], size=PATCHES) for at in (0, 2, 3))
            moments.add(windows[n, :, y, x].reshape(PATCHES, -1))

    def rewrite(self) -> None:
        layers = [
            (node, kernel, moments)
            for node, kernel, moments in self._layers
            if self._pixels[node.input_value(0)] >= LEAST_PIXELS * kernel.shape[1]
        ]
        # Every input is encoded first, as adding a bias changes what later layers read from.
        codes = [
            self._encode(node.input_value(0), padded=kernel[0, 0].size > 1)
            for node, kernel, _ in layers
        ]
        for (node, kernel, moments), (integers, code) in zip(layers, codes, strict=True):
            weights, scales, bias = rounded(kernel, code, moments)
            floats = ops.convert(ops.constant(weights), "f32")
            scaled = ops.multiply(floats, scales.astype(np.float32).reshape(-1, 1, 1, 1))
            node.set_arguments([integers, scaled.output(0)])
            uses = node.output(0).get_target_inputs()
            redirect(uses, ops.add(node, per_channel(bias)).output(0))

    def _encode(self, value: Value, *, padded: bool) -> tuple[Value, Code]:
        """The integers that stand for `value`, made as early in the graph as they can be."""
        if (value, padded) not in self._encoded:
            encode = self._moved if _copied_from(value) else self._fresh
            self._encoded[value, padded] = encode(value, padded)
        return self._encoded[value, padded]

    def _fresh(self, value: Value, padded: bool) -> tuple[Value, Code]:
        code = Code.covering(self._low[value], self._high[value], padded=padded)
        ends = np.array([code.first, code.first + LEVELS - 1], np.float32)
        low, high = (per_channel(code.origin + end * code.step) for end in ends)
        return ops.fake_quantize(value, low, high, *ends, LEVELS).output(0), code

    def _moved(self, value: Value, padded: bool) -> tuple[Value, Code]:
        parts = [self._encode(it, padded=padded) for it in _copied_from(value)]
        integers, codes = zip(*parts, strict=True)
        if kind_of(value) == "Concat":
            value = ops.concat(list(integers), 1).output(0)
        else:
            value.get_node().set_argument(0, integers[0])
        origin, step = (np.concatenate([code[at] for code in codes]) for at in (0, 1))
        return value, Code(origin, step, codes[0].first)
