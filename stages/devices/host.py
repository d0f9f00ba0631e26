"""The slot of a runtime that reads ordinary memory and allocates its own outputs."""

import math
from collections.abc import Callable

import numpy as np

from streamocr.stages.errors import ModelError
from streamocr.stages.models.model import Model
from streamocr.stages.shapes.tensors import Shapes, Signature, Tensors, view


class HostSlot:
    """`infer` gives arrays that its next call leaves alone."""

    def __init__(self, signature: Signature, infer: Callable[[Tensors], Tensors]) -> None:
        self.inputs = {name: np.empty(0, spec.dtype) for name, spec in signature.inputs.items()}
        self._infer = infer
        self._shapes: Shapes = {}
        self._results: Tensors = {}

    @property
    def outputs(self) -> Tensors:
        return {name: result.reshape(-1) for name, result in self._results.items()}

    def bind(self, shapes: Shapes) -> None:
        self._shapes, self._results = shapes, {}
        for name, shape in shapes.items():
            if self.inputs[name].size < math.prod(shape):
                self.inputs[name] = np.empty(math.prod(shape), self.inputs[name].dtype)

    def run(self) -> None:
        feeds = {name: view(self.inputs[name], shape) for name, shape in self._shapes.items()}
        self._results = self._infer(feeds)

    def reported_shapes(self) -> Shapes:
        return {name: result.shape for name, result in self._results.items()}


def onnx_only(model: Model) -> Model:
    if model.is_converted:
        raise ModelError(f"{model.path} runs only with --device ascend")
    if model.operator and not model.path.exists():
        raise ModelError(f"this form of {model.operator.type} has no counterpart outside Ascend")
    return model
