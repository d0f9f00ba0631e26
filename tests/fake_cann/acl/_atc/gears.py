"""Reads the shape flags: the mode, each input's axes, and the gears."""

import argparse
import re
from dataclasses import dataclass

from .._core.shapes import Axis, dims_of
from .errors import require

GEAR_FLAGS = {"dynamic_dims": "dims", "dynamic_batch_size": "batch", "dynamic_image_size": "image"}
MOST_GEARS = 100
MOST_ND_AXES = 4
UNBOUNDED: Axis = (1, -1)

Shapes = dict[str, list[int]]


@dataclass
class Plan:
    mode: str
    format: str
    axes: dict[str, list[Axis]]  # in --input_shape order
    gears: list[tuple[int, ...]]

    def dims(self) -> Shapes:
        return {name: list(dims_of(axes)) for name, axes in self.axes.items()}

    def shapes(self, gear: tuple[int, ...]) -> Shapes:
        # Batch and image gears give every input the same values; others are dealt out in order.
        values = iter(gear if self.mode == "dims" else gear * len(self.axes))
        return {
            name: [next(values) if size == -1 else size for size in dims]
            for name, dims in self.dims().items()
        }


def read_plan(flags: argparse.Namespace, declared: dict[str, list[int] | None]) -> Plan:
    given = [
        flag for flag in (*GEAR_FLAGS, "input_shape_range") if getattr(flags, flag) is not None
    ]
    require(len(given) < 2, f"--{' and --'.join(given)} exclude each other", "E10009")
    layout = flags.input_format or "NCHW"
    require(layout in ("NCHW", "NHWC", "ND", "NCDHW"), f"--input_format cannot be {layout!r}")
    text = re.sub(r"[\[\]]", "", flags.input_shape_range or "") or flags.input_shape or ""
    axes = _all_axes(text, declared)
    too_many = layout == "ND" and any(len(each) > MOST_ND_AXES for each in axes.values())
    require(not too_many, f"an ND input has at most {MOST_ND_AXES} axes")
    ranged = any(low != high for each in axes.values() for low, high in each)
    if given and given[0] in GEAR_FLAGS:
        mode = GEAR_FLAGS[given[0]]
        plan = Plan(mode, layout, axes, _gears(getattr(flags, given[0]), mode))
        require("~" not in text, f"a range in --input_shape excludes --{given[0]}", "E10009")
        require(ranged, f"--{given[0]} needs a -1 in --input_shape", "E10031")
        _check_geared_axes(plan)
        return plan
    return Plan("range", layout, axes, []) if ranged else Plan("static", layout, axes, [()])


def _all_axes(text: str, declared: dict[str, list[int] | None]) -> dict[str, list[Axis]]:
    axes = {}
    for entry in filter(None, map(str.strip, text.split(";"))):
        name, colon, dims = entry.rpartition(":")
        require(colon, f"--input_shape: {entry!r} is not name:dims", "E10002")
        require(name in declared, f"--input_shape: the model has no input {name!r}", "E10016")
        require(name not in axes, f"--input_shape names {name!r} twice")
        axes[name] = [_axis(item.strip()) for item in dims.split(",")] if dims.strip() else []
        rank = len(axes[name] if declared[name] is None else declared[name])
        require(len(axes[name]) == rank, f"--input_shape: {name!r} has {rank} axes")
    for name, dims in declared.items():
        if name not in axes:
            fixed = dims is not None and min(dims, default=1) > 0
            require(fixed, f"input {name!r} has no fixed shape: give it in --input_shape")
            axes[name] = [(size, size) for size in dims]
    return axes


def _axis(text: str) -> Axis:
    if text == "-1":
        return UNBOUNDED
    match = re.fullmatch(r"(\d+)(?:~(\d+|-1))?", text)
    require(match, f"--input_shape: {text!r} is no size or range", "E10002")
    low, high = int(match[1]), int(match[2] or match[1])
    require(high != 0, "--input_shape: no axis may be of size 0")
    require(high == -1 or low <= high, f"--input_shape: the range {text} is empty")
    return low, high


def _gears(text: str, mode: str) -> list[tuple[int, ...]]:
    items = [item for item in text.split("," if mode == "batch" else ";") if item.strip()]
    gears = [tuple(_value(value) for value in item.split(",") if value.strip()) for item in items]
    require(len(gears) >= 2, "there must be at least 2 gears; one is a static model", "E10035")
    require(len(gears) <= MOST_GEARS, f"there may be at most {MOST_GEARS} gears", "E10036")
    require(len({*map(len, gears)}) == 1, "all gears must be equally long", "E10037")
    require(all(value > 0 for gear in gears for value in gear), "sizes must be above 0", "E10038")
    require(len({*gears}) == len(gears), "no gear may be given twice", "E10039")
    return gears


def _value(text: str) -> int:
    require(re.fullmatch(r"\s*-?\d+\s*", text), f"{text!r} in the gears is no whole number")
    return int(text)


def _check_geared_axes(plan: Plan) -> None:
    dims = plan.dims().values()
    geared = [[axis for axis, size in enumerate(each) if size == -1] for each in dims]
    if plan.mode == "dims":
        require(plan.format == "ND", "--dynamic_dims needs --input_format=ND")
        expected = sum(map(len, geared))
    else:
        allowed = [0] if plan.mode == "batch" else {"NCHW": [2, 3], "NHWC": [1, 2]}.get(plan.format)
        require(allowed, "--dynamic_image_size needs --input_format=NCHW or NHWC")
        require(all(each in ([], allowed) for each in geared), f"only axes {allowed} may be -1")
        expected = len(allowed)
    require(len(plan.gears[0]) == expected, f"each gear needs {expected} values, one for each -1")
