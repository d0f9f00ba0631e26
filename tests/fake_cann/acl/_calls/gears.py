"""The three setters that choose a gear."""

import numpy as np

from .._core import codes
from .._core.checks import Check, flag, refusal
from .._core.machine import machine
from .._core.memory import Span
from .._core.model import Gear, Model
from .buffers import DataBuffer
from .datasets import Dataset, dataset_with
from .entry import call, ints, require, wrong_type
from .loading import loaded_model
from .pointers import device_span


@call()
def set_input_dynamic_dims(model_id: int, dataset: int, index: int, dims: dict):
    if not dims.keys() >= {"dimCount", "dims"} or type(dims["dimCount"]) is not int:
        raise wrong_type(f"{dims!r} is no dims dict")
    axes = ints(dims["dims"])
    require(0 < dims["dimCount"] <= len(axes), "dimCount is 0, or more than there are dims")
    axes = axes[: dims["dimCount"]]
    model, target, selector = _prepare(model_id, dataset, index, "dims")
    gear = model.gears_by_dims.get(axes)
    if gear is None and not _has_the_static_axes(model, axes):
        message = f"{list(axes)} must list every axis of every input, with the static ones as built"
        raise refusal(Check.NOT_A_GEAR, codes.GE_DYNAMIC_INPUT_LENGTH_INVALID, message)
    _choose(model, target, index, selector, gear, axes)


@call()
def set_dynamic_batch_size(model_id: int, dataset: int, index: int, batch: int):
    _choose_by_values(model_id, dataset, index, "batch", (batch,))


@call()
def set_dynamic_hw_size(model_id: int, dataset: int, index: int, height: int, width: int):
    _choose_by_values(model_id, dataset, index, "image", (height, width))


def _choose_by_values(model_id: int, dataset: int, index: int, mode: str, values: tuple) -> None:
    require(min(values) > 0, "a size must be above 0")
    model, target, selector = _prepare(model_id, dataset, index, mode)
    _choose(model, target, index, selector, model.gears.get(values), values)


def _prepare(model_id: int, dataset: int, index: int, mode: str) -> tuple[Model, Dataset, Span]:
    machine.context()
    model, target = loaded_model(model_id), dataset_with(dataset, index)
    buffer = machine.get(target.handles[index], DataBuffer)
    selector = device_span(buffer.address, buffer.size, model.context.device.number, writes=True)
    if model.mode != mode:
        message = f"the setter is for {mode} gears, and the model was built as {model.mode}"
        raise refusal(Check.WRONG_SETTER, codes.GE_DYNAMIC_BATCH_SIZE_INVALID, message)
    return model, target, selector


def _has_the_static_axes(model: Model, axes: tuple[int, ...]) -> bool:
    built = model.joined_dims
    return len(axes) == len(built) and all(b in (-1, a) for a, b in zip(axes, built, strict=True))


def _choose(
    model: Model, dataset: Dataset, index: int, selector: Span, gear: Gear | None, asked: tuple
) -> None:
    """Notes the gear in its three places. The selector is written now, outside any stream."""
    if gear is None:
        message = f"{list(asked)} is not one of the model's gears"
        raise refusal(Check.NOT_A_GEAR, codes.GE_DYNAMIC_BATCH_SIZE_INVALID, message)
    if selector.size < len(gear.selector):
        message = f"the selector needs {len(gear.selector)} bytes"
        raise refusal(Check.SHORT_BUFFER, codes.GE_DYNAMIC_INPUT_LENGTH_INVALID, message)
    if index != len(model.inputs):
        flag(Check.NOT_THE_SELECTOR, f"input {index} is not the selector, and was overwritten")
    written = selector.resized(len(gear.selector))
    if written.conflicts() and written.view().tobytes() != gear.selector:
        flag(Check.SELECTOR_CHANGED, "a gear was set on a dataset whose execution is still queued")
    written.view()[:] = np.frombuffer(gear.selector, np.uint8)
    dataset.gear = model.current_gear = gear
