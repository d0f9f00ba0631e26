"""The user's own models and operators, and what they say of their inputs and outputs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper

from streamocr.stages.errors import ModelError
from streamocr.stages.models import graph
from streamocr.stages.models.cache import cached, fingerprint
from streamocr.stages.models.counterparts import counterpart
from streamocr.stages.models.model import CONVERTED, Attribute, Operator
from streamocr.stages.shapes.profiles import Profiles
from streamocr.stages.shapes.tensors import Axis, Signature, TensorSpec

Ports = Mapping[str, str | Sequence[str]]


class Described(NamedTuple):
    path: Path
    signature: Signature
    outputs: Sequence[str] = ()
    operator: Operator | None = None
    weights: Sequence[Path] = ()


def described(path: Path, profiles: Profiles | None) -> Described:
    if not path.is_file():
        raise ModelError(f"there is no model file {path}")
    if path.suffix == CONVERTED:  # its gears are read from it as it is loaded
        return Described(path, Signature({}))
    network = graph.load(path, weights=False).graph
    inputs = {value.name: _spec(value, path) for value in graph.inputs_of(network)}
    if not inputs or not network.output:
        raise ModelError(f"{path} is not an ONNX model with inputs and outputs")
    signature = profiles.signature(inputs) if profiles else Signature(inputs)
    outputs = [value.name for value in network.output if _spec(value, path)]
    entries = (entry for tensor in network.initializer for entry in tensor.external_data)
    weights = sorted({path.parent / entry.value for entry in entries if entry.key == "location"})
    if missing := [file for file in weights if not file.is_file()]:
        raise ModelError(f"{path} keeps its weights in {missing[0]}, which is missing")
    return Described(path, signature, outputs, weights=weights)


def operator(
    type: str,
    inputs: Ports,
    outputs: Ports,
    attributes: Mapping[str, Attribute],
    profiles: Profiles | None,
    cache: Path,
) -> Described:
    declared = {name: TensorSpec(dtype, ()) for name, dtype in _numbered(inputs).items()}
    if not profiles or len(profiles.inputs) < len(declared):
        raise ValueError(f"the operator needs an input_shape for {', '.join(declared)}")
    signature, wanted = profiles.signature(declared), Operator(type, _numbered(outputs), attributes)
    path = cache / "graphs" / f"{type}-{fingerprint((signature, wanted))}.onnx"
    if same := counterpart(wanted, signature.inputs):
        cached([path], lambda: [same.SerializeToString()])
    return Described(path, signature, list(wanted.outputs), wanted)


def _numbered(ports: Ports) -> dict[str, str]:
    """Ascend's naming rule: a dynamic input or output `y` is `y0`, `y1` and so on."""
    named = {}
    for name, dtypes in ports.items():
        if isinstance(dtypes, str):
            named[name] = dtypes
        else:
            named |= {f"{name}{number}": dtype for number, dtype in enumerate(dtypes)}
    return named


def _spec(value: onnx.ValueInfoProto, path: Path) -> TensorSpec:
    tensor = value.type.tensor_type
    dtype = np.dtype(helper.tensor_dtype_to_np_dtype(tensor.elem_type or onnx.TensorProto.STRING))
    if dtype.kind not in "biuf":
        raise ModelError(f"'{value.name}' of {path} is not a tensor of numbers")
    return TensorSpec(dtype.name, tuple(Axis.of(dim.dim_value or -1) for dim in tensor.shape.dim))
