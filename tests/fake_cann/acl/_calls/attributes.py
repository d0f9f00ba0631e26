"""Operator attributes."""

from collections.abc import Callable
from dataclasses import dataclass, field

from .._core.machine import machine
from .entry import call, wrong_type

KINDS = "bool int float string list_bool list_int list_float list_string list_list_int"
SCALAR_TYPES = {"bool": (bool, int), "int": (int,), "float": (float, int), "string": (str,)}


@dataclass
class Attributes:
    noun = "operator attribute set"

    values: dict[str, tuple[str, object]] = field(default_factory=dict)  # name: kind and value


@call(bare=0, needs_init=False)
def create_attr():
    return machine.add(Attributes())


@call(bare=None, needs_init=False)
def destroy_attr(attr: int):
    machine.get(attr, Attributes)
    del machine.handles[attr]


def _setter(kind: str) -> Callable:
    def set_attr(attr: int, name: str, value: object):
        machine.get(attr, Attributes).values[name] = (kind, _checked_copy(kind, value))

    set_attr.__name__ = f"set_attr_{kind}"
    return call(needs_init=False)(set_attr)


def _checked_copy(kind: str, value: object) -> object:
    if kind.startswith("list_") and type(value) is list:
        return [_checked_copy(kind.removeprefix("list_"), item) for item in value]
    if type(value) not in SCALAR_TYPES.get(kind, ()):
        raise wrong_type(f"{value!r} is no {kind}")
    return value


globals().update({f"set_attr_{kind}": _setter(kind) for kind in KINDS.split()})
