"""Ascend's profile strings: `input_shape` marks the geared axes, and `input_dims` fills them.

Inputs are known by position, as in `0:-1,-1,3`, or by name, as in ATC's `x:1,3,-1,-1`.
"""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from streamocr.stages.shapes.gears import CHANNELS, Gear
from streamocr.stages.shapes.tensors import Axis, Shape, Shapes, Signature, TensorSpec, spelled

MOST_GEARS = 100  # ATC's limit
MOST_ELEMENTS = 2**30
GEARED = Axis()

Axes = tuple[Axis, ...]


class Profiles(NamedTuple):
    """Raises `ValueError` for whatever is wrong."""

    inputs: Mapping[str, Axes]
    """In the order in which their geared axes are filled."""
    gears: Sequence[Shapes]

    @classmethod
    def parse(cls, input_shape: str, input_dims: str | None = None) -> Self:
        inputs = _parse_inputs(input_shape)
        if input_dims is None:
            return cls(inputs, ())
        if any(a.dim < 0 and a != GEARED for axes in inputs.values() for a in axes):
            raise ValueError("input_shape has a range, so it cannot also have input_dims")
        return cls(inputs, [filled(inputs, values) for values in _parse_dims(input_dims)])

    def signature(self, declared: Mapping[str, TensorSpec]) -> Signature:
        """For a model with these inputs. One that the strings leave out stays as declared."""
        keys = {_name_of(key, list(declared)): key for key in self.inputs}
        if len(keys) < len(self.inputs):
            raise ValueError("input_shape gives an input twice")
        inputs = dict(declared)
        for name, key in keys.items():
            inputs[name] = declared[name]._replace(axes=_matched(name, self.inputs[key], declared))

        def shape(name: str, gear: Shapes) -> Shape:
            dims = tuple(axis.dim for axis in inputs[name].axes)
            if name not in keys and -1 in dims:
                raise ValueError(f"input_shape leaves out '{name}', whose shape is not fixed")
            given = gear[keys[name]] if name in keys else ()
            return dims[: len(dims) - len(given)] + given

        gears = [{name: shape(name, gear) for name in inputs} for gear in self.gears]
        return Signature(inputs, gears)

    def picture_gears(self) -> tuple[Gear, ...]:
        """From `H,W,3`, `N,H,W,3` or `N,3,H,W`."""
        (key, axes), *others = self.inputs.items()
        if others or (key.isdecimal() and int(key)):
            raise ValueError("the model has one input, number 0")
        gears = []
        for shapes in self.gears or [{key: tuple(axis.dim for axis in axes)}]:
            match shapes[key] if len(axes) != 3 else (1, *shapes[key]):
                case (batch, height, width, 3) | (batch, 3, height, width) if (
                    min(batch, height, width) > 0
                ):
                    gears.append(Gear(batch, height, width))
                case _:
                    raise ValueError(f"a picture needs input_dims, and {CHANNELS} channels")
        return tuple(gears)


def filled(inputs: Mapping[str, Axes], values: Sequence[int]) -> Shapes:
    """One gear: `values` take the places of the axes that are not fixed."""
    geared = sum(axis.dim < 0 for axes in inputs.values() for axis in axes)
    if geared != len(values):
        profile = ",".join(map(str, values))
        raise ValueError(f"profile {profile} has {len(values)} values for {geared} axes of -1")
    rest = iter(values)
    shapes = {
        key: tuple(next(rest) if axis.dim < 0 else axis.dim for axis in axes)
        for key, axes in inputs.items()
    }
    if sum(map(math.prod, shapes.values())) > MOST_ELEMENTS:
        raise ValueError(f"gear {spelled(shapes)} has over {MOST_ELEMENTS:,} elements")
    return shapes


def _parse_inputs(text: str) -> dict[str, Axes]:
    inputs = {}
    for entry in _items(text, "input_shape"):
        key, _, dims = (part.strip() for part in entry.rpartition(":"))  # names may hold colons
        if not key:
            raise ValueError(f"'{entry}' in input_shape is not INPUT:DIM,DIM,...")
        if key in inputs:
            raise ValueError(f"input_shape gives input {key} twice")
        inputs[key] = tuple(map(_parse_axis, dims.split(","))) if dims else ()
    by_position = all(re.fullmatch("[0-9]{1,9}", key) for key in inputs)
    return {key: inputs[key] for key in sorted(inputs, key=int)} if by_position else inputs


def _parse_axis(text: str) -> Axis:
    if text.strip() == "-1":
        return GEARED
    low, tilde, high = text.partition("~")
    axis = Axis(_length(low), _length(high if tilde else low))
    if not axis.holds(axis.low):
        raise ValueError(f"the range {text.strip()} is empty")
    return axis


def _parse_dims(text: str) -> list[Shape]:
    profiles = [tuple(map(_length, item.split(","))) for item in _items(text, "input_dims")]
    if len(set(profiles)) < len(profiles):
        raise ValueError("input_dims gives a profile twice")
    if len(profiles) > MOST_GEARS:
        raise ValueError(f"input_dims has {len(profiles)} profiles; the most is {MOST_GEARS}")
    return profiles


def _items(text: str, name: str) -> list[str]:
    if items := [item.strip() for item in text.split(";") if item.strip()]:
        return items
    raise ValueError(f"{name} is empty")


def _length(text: str) -> int:
    if not re.fullmatch("0*[1-9][0-9]{0,8}", text.strip()):
        raise ValueError(f"'{text.strip()}' is not a length: a whole number above 0")
    return int(text)


def _name_of(key: str, names: Sequence[str]) -> str:
    by_key = {str(position): name for position, name in enumerate(names)}
    by_key |= {name: name for name in names}
    if key not in by_key:
        raise ValueError(f"the model has no input {key}; its inputs are {', '.join(names)}")
    return by_key[key]


def _matched(name: str, axes: Axes, declared: Mapping[str, TensorSpec]) -> Axes:
    """A shape may leave out a leading axis of 1, which the scope then adds."""
    own = declared[name].axes
    if not own:  # the model does not say
        return axes
    axes = (Axis(1, 1),) * (len(axes) == len(own) - 1) + axes
    if len(axes) != len(own) or any(
        theirs.dim not in (-1, ours.dim) for theirs, ours in zip(own, axes, strict=True)
    ):
        raise ValueError(f"the model takes {spelled({name: own})}, not {spelled({name: axes})}")
    return axes
