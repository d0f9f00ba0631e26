"""Turns the JSON list of `--singleop` into one `.om` file for each operator."""

import json
from pathlib import Path

from .._core import codes, om
from .._core.prototypes import PROTOTYPES, Operand, Prototype, tensor_names
from .._core.shapes import extent_of, within
from .errors import AtcError, require

TYPE_NUMBERS = codes.DTYPE_NUMBERS | {"float": 0, "fp32": 0, "fp16": 1, "half": 1, "double": 11}


def convert_operators(listing: Path, folder: Path, stamp: dict) -> dict[Path, bytes]:
    try:
        entries = json.loads(listing.read_text())
        require(isinstance(entries, list) and entries, f"{listing} must list operators", "E10032")
        headers = [_header(entry) for entry in entries]
    except (ValueError, LookupError, TypeError) as error:
        raise AtcError(f"{listing} is not valid: {error!r}", "E10032") from error
    return {
        folder / _file_name(number, header): om.pack(header | stamp)
        for number, header in enumerate(headers)
    }


def _header(entry: dict) -> dict:
    require(entry["op"] in PROTOTYPES, f"there is no operator {entry['op']}", "E10501")
    prototype = PROTOTYPES[entry["op"]]
    inputs = [_tensor(each) for each in entry["input_desc"] if each.get("type") != "UNDEFINED"]
    outputs = [_tensor(each) for each in entry["output_desc"]]
    tensor_names(prototype.inputs, len(inputs))
    tensor_names(prototype.outputs, len(outputs))
    given = {each["name"]: (each["type"], each["value"]) for each in entry.get("attr", [])}
    attributes = prototype.settle(given)
    _check_outputs(prototype, inputs, outputs, attributes)
    tensors = {"inputs": inputs, "outputs": outputs}
    return {"mode": "operator", "op": entry["op"], "attributes": attributes} | tensors


def _tensor(desc: dict) -> dict:
    dims, ranges = desc["shape"], desc.get("shape_range", [])
    if dims != [-2] and len(ranges) != len(dims):  # then it has a pair for each -1 only
        require(len(ranges) == dims.count(-1), f"shape {dims} needs a shape_range for each -1")
        pairs = iter(ranges)
        ranges = [next(pairs) if size == -1 else [size, size] for size in dims]
    return {
        "dtype": TYPE_NUMBERS[desc["type"]],
        "format": codes.FORMATS[desc["format"]],
        "dims": dims,
        "extent": extent_of(dims, ranges),
    }


def _check_outputs(prototype: Prototype, inputs: list, outputs: list, attributes: dict) -> None:
    operands = [Operand(codes.DTYPES[each["dtype"]], each["extent"]) for each in inputs]
    if prototype.reads_values or any(operand.extent is None for operand in operands):
        return
    for output, result in zip(outputs, prototype.infer(*operands, **attributes), strict=True):
        require(codes.DTYPES[output["dtype"]] == result.dtype, f"an output is {result.dtype}")
        if result.extent is not None and all(low == high for low, high in result.extent):
            shape = [low for low, _ in result.extent]
            require(within(shape, output["extent"]), f"an output has shape {shape}")


def _file_name(number: int, header: dict) -> str:
    parts = [number, header["op"]]
    for tensor in header["inputs"] + header["outputs"]:
        parts += [tensor["dtype"], tensor["format"], *tensor["dims"]]
    return "_".join(map(str, parts))[:200] + ".om"
