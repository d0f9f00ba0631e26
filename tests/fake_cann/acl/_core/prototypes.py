"""The operator library: each operator's names and attributes, shape rule and kernel."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from . import codes
from .shapes import ANY, Axis, Extent

REQUIRED = object()


class Operand(NamedTuple):
    """What a shape rule knows of an input. `value` reads it, where the rule needs that."""

    dtype: str
    extent: Extent
    value: Callable[[], np.ndarray] | None = None


@dataclass(frozen=True)
class Prototype:
    """A name that ends in `*` is dynamic, and one that ends in `?` is optional.

    `infer(*operands, **attributes)` gives an operand for each output, and
    `run(*arrays, **attributes)` an array. Both raise ValueError for what they cannot take.
    """

    inputs: str
    outputs: str
    infer: Callable[..., list[Operand]]
    run: Callable[..., list[np.ndarray]]
    attributes: dict[str, tuple[str, Any]] = field(default_factory=dict)  # kind and default
    reads_values: bool = False

    @property
    def dynamic(self) -> bool:
        return "*" in self.inputs + self.outputs

    def settle(self, given: dict[str, tuple[str, Any]]) -> dict[str, Any]:
        """The attributes' values, with defaults filled in."""
        for name, (kind, _) in given.items():
            if name not in self.attributes or self.attributes[name][0] != kind:
                raise ValueError(f"there is no {kind} attribute {name!r}")
        values = {name: value for name, (_, value) in (self.attributes | given).items()}
        if missing := [name for name, value in values.items() if value is REQUIRED]:
            raise ValueError(f"attributes {missing} are required")
        return values


def tensor_names(spelling: str, count: int) -> list[str]:
    """What the descriptions of `count` inputs, or outputs, must be called."""
    ports, names = spelling.split(), []
    for port in ports:
        if port.endswith("*"):
            names += [f"{port[:-1]}{n}" for n in range(max(1, count - len(ports) + 1))]
        elif not port.endswith("?") or len(names) < count:
            names.append(port.rstrip("?"))
    if len(names) != count:
        raise ValueError(f"{count} tensors were given for {spelling!r}")
    return names


def _expect(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)


def _exact(*sizes: int) -> list[Axis]:
    return [(size, size) for size in sizes]


def _up_to_all_of(x: Operand) -> Axis:
    highs = [high for _, high in x.extent]
    return ANY if -1 in highs else (0, math.prod(highs))


def _same(x: Operand, **_: Any) -> list[Operand]:
    return [Operand(x.dtype, x.extent)]


def _broadcast(*operands: Operand) -> list[Operand]:
    _expect(len({x.dtype for x in operands}) == 1, "the inputs differ in type")
    rank = max(len(x.extent) for x in operands)
    extents = [_exact(1) * (rank - len(x.extent)) + x.extent for x in operands]
    return [Operand(operands[0].dtype, [_widest({*axes}) for axes in zip(*extents, strict=True)])]


def _widest(axes: set[Axis]) -> Axis:
    axes = axes - {(1, 1)} or {(1, 1)}
    fixed = [axis for axis in axes if axis[0] == axis[1]]
    _expect(len(fixed) < 2, "the inputs do not broadcast")
    lows, highs = zip(*(fixed or axes), strict=True)
    return max(lows), -1 if -1 in highs else max(highs)


def _elementwise(inputs: str, function: Callable, outputs: str = "y") -> Prototype:
    return Prototype(inputs, outputs, _broadcast, lambda *arrays: [function(*arrays)])


def _infer_matmul(x1, x2, bias=None, *, transpose_x1, transpose_x2):
    rows, inner = x1.extent[:: -1 if transpose_x1 else 1]
    other, columns = x2.extent[:: -1 if transpose_x2 else 1]
    unknown = inner[0] != inner[1] or other[0] != other[1]
    _expect(x1.dtype == x2.dtype and (inner == other or unknown), "the matrices do not multiply")
    return [Operand(x1.dtype, [rows, columns])]


def _matmul(x1, x2, bias=0, *, transpose_x1, transpose_x2):
    return [(x1.T if transpose_x1 else x1) @ (x2.T if transpose_x2 else x2) + bias]


def _infer_transpose(x, perm):
    _expect(sorted(perm) == list(range(len(x.extent))), f"{perm} is no order of the axes")
    return [Operand(x.dtype, [x.extent[axis] for axis in perm])]


def _softmax(x, axes):
    powers = np.exp(x - x.max(tuple(axes), keepdims=True))
    return [powers / powers.sum(tuple(axes), keepdims=True)]


def _infer_concat(*parts, concat_dim, **count):
    _expect(count["N"] in (None, len(parts)), "N is not the number of inputs")
    others = [list(part.extent) for part in parts]
    lows, highs = zip(*(extent.pop(concat_dim) for extent in others), strict=True)
    for axes in zip(*others, strict=True):
        _expect(len({low for low, high in axes if low == high}) < 2, "the other axes differ")
    extent = list(parts[0].extent)
    extent[concat_dim] = (sum(lows), -1 if -1 in highs else sum(highs))
    return [Operand(parts[0].dtype, extent)]


def _infer_split(x, split_dim, num_split):
    extent, (low, high) = list(x.extent), x.extent[split_dim]
    _expect(num_split > 0 and (low != high or low % num_split == 0), "it does not split evenly")
    extent[split_dim] = (low // num_split, high // num_split)  # -1 stays -1
    return [Operand(x.dtype, extent)] * num_split


def _infer_unique(x, out_idx):
    _expect(len(x.extent) == 1, "x must be a vector")
    return [Operand(x.dtype, [_up_to_all_of(x)]), Operand(codes.DTYPES[out_idx], x.extent)]


def _unique(x, out_idx):
    """In order of first appearance."""
    _, first, inverse = np.unique(x, return_index=True, return_inverse=True)
    return [x[np.sort(first)], first.argsort().argsort()[inverse]]


def _infer_nonzero(x, transpose=False, dtype=9):
    extent = [_up_to_all_of(x), *_exact(len(x.extent))]
    return [Operand(codes.DTYPES[dtype], extent[::-1] if transpose else extent)]


def _nonzero(x, transpose=False, dtype=9):
    return [np.argwhere(x).T if transpose else np.argwhere(x)]


def _detection_side(height: int, width: int) -> int:
    long_side = max(height, width)
    return 480 if long_side <= 720 else 960 if long_side <= 1440 else 1920


def _infer_pre_handle(img, data_format):
    _expect(data_format in ("NHWC", "NCHW"), "data_format is NHWC or NCHW")
    _expect(img.dtype == "uint8" and len(img.extent) == 3, "img is uint8, of rank 3")
    shift = data_format == "NCHW"
    height, width, channels = img.extent[shift:] + img.extent[:shift]
    _expect(channels == (3, 3), "img has 3 channels")
    known = height[0] == height[1] and width[0] == width[1]
    square = 2 * (_exact(_detection_side(height[0], width[0])) if known else [(480, 1920)])
    scale = Operand("float32", [])
    return [Operand("uint8", [channels, *square] if shift else [*square, channels]), scale, scale]


def _pre_handle(img, data_format):
    axes = (1, 2) if data_format == "NCHW" else (0, 1)
    sizes = [img.shape[axis] for axis in axes]
    side = _detection_side(*sizes)
    for axis, size in zip(axes, sizes, strict=True):
        img = img.take((2 * np.arange(side) + 1) * size // (2 * side), axis)
    return [img, *(np.float32(side / size) for size in sizes)]


PROTOTYPES = {
    "Add": _elementwise("x1 x2", np.add),
    "Sub": _elementwise("x1 x2", np.subtract),
    "Mul": _elementwise("x1 x2", np.multiply),
    "RealDiv": _elementwise("x1 x2", np.divide),
    "Relu": _elementwise("x", lambda x: np.maximum(x, 0)),
    "Sigmoid": _elementwise("x", lambda x: (1 + np.tanh(x / 2)) / 2),
    "ExampleSum": _elementwise("x y*", lambda *terms: functools.reduce(np.add, terms), "z"),
    "MatMul": Prototype(
        "x1 x2 bias?",
        "y",
        _infer_matmul,
        _matmul,
        {"transpose_x1": ("bool", False), "transpose_x2": ("bool", False)},
    ),
    "Cast": Prototype(
        "x",
        "y",
        lambda x, dst_type: [Operand(codes.DTYPES[dst_type], x.extent)],
        lambda x, dst_type: [x.astype(codes.DTYPES[dst_type])],
        {"dst_type": ("int", REQUIRED)},
    ),
    "Transpose": Prototype(
        "x perm",
        "y",
        lambda x, perm: _infer_transpose(x, perm.value().tolist()),
        lambda x, perm: [x.transpose(perm)],
        reads_values=True,
    ),
    "TransposeD": Prototype(
        "x",
        "y",
        _infer_transpose,
        lambda x, perm: [x.transpose(perm)],
        {"perm": ("list_int", REQUIRED)},
    ),
    "SoftmaxV2": Prototype("x", "y", _same, _softmax, {"axes": ("list_int", [-1])}),
    "ConcatD": Prototype(
        "x*",
        "y",
        _infer_concat,
        lambda *parts, concat_dim, **_: [np.concatenate(parts, concat_dim)],
        {"concat_dim": ("int", REQUIRED), "N": ("int", None)},
    ),
    "SplitD": Prototype(
        "x",
        "y*",
        _infer_split,
        lambda x, split_dim, num_split: np.split(x, num_split, split_dim),
        {"split_dim": ("int", REQUIRED), "num_split": ("int", REQUIRED)},
    ),
    "Unique": Prototype("x", "y idx", _infer_unique, _unique, {"out_idx": ("int", 3)}),
    "NonZero": Prototype(
        "x", "y", _infer_nonzero, _nonzero, {"transpose": ("bool", False), "dtype": ("int", 9)}
    ),
    "Where": Prototype("x", "y", _infer_nonzero, _nonzero),
    "Range": Prototype(
        "start limit delta",
        "y",
        lambda start, limit, delta: [Operand(start.dtype, [ANY])],
        lambda start, limit, delta: [np.arange(start.item(), limit.item(), delta.item())],
    ),
    "Reshape": Prototype(
        "x shape",
        "y",
        lambda x, shape: [Operand(x.dtype, None)],
        lambda x, shape: [x.reshape(shape)],
    ),
    "OCRDetectionPreHandle": Prototype(
        "img",
        "resized_img h_scale w_scale",
        _infer_pre_handle,
        _pre_handle,
        {"data_format": ("string", "NHWC")},
    ),
}
