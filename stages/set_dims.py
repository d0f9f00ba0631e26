"""Stage 3: bind the gear's dims to a slot, and resize and cast a batch into it."""

import cv2

from streamocr.stages.errors import as_device_error
from streamocr.stages.shapes.gearbox import Layout, Tile
from streamocr.stages.shapes.gears import INPUT, Size
from streamocr.stages.shapes.tensors import Array, Tensors, view
from streamocr.stages.task import Sample, TensorSample
from streamocr.stages.work import Assigned, Bound


def set_dims(assigned: Assigned) -> Bound:
    batch, slot, gear = assigned.batch, assigned.slot, assigned.batch.gear
    shapes = gear.shapes
    with as_device_error():
        noted = slot.bind(shapes)
    inputs = {name: view(slot.inputs[name], shape) for name, shape in shapes.items()}
    for row, (assembly, tile) in enumerate(batch.rows):
        if isinstance(assembly.sample, Sample):
            _draw(gear.row(inputs[INPUT], row), assembly.sample, assembly.layout.size, tile)
        else:
            cells = {name: gear.row(tensor, row) for name, tensor in inputs.items()}
            _pad(cells, assembly.sample, assembly.layout)
    if len(batch.rows) < gear.batch:
        for tensor in inputs.values():
            tensor[len(batch.rows) :] = 0
    return Bound(batch, slot, noted)


def _pad(cells: Tensors, sample: TensorSample, layout: Layout) -> None:
    for (name, shape), tensor in zip(layout.size, sample.tensors, strict=True):
        if shape != cells[name].shape:
            cells[name].fill(0)
        cells[name][tuple(map(slice, shape))] = tensor


def _draw(cell: Array, sample: Sample, size: Size, tile: Tile) -> None:
    _resize_into(cell[: tile.height, : tile.width], sample.pixels, size, tile)
    for margin in (cell[tile.height :], cell[: tile.height, tile.width :]):
        if margin.size:  # NumPy repeats a row many times faster than it does a pixel
            margin[0] = sample.padding
            margin[1:] = margin[0]


def _resize_into(target: Array, pixels: Array, size: Size, tile: Tile) -> None:
    down, across = pixels.shape[0] / size.height, pixels.shape[1] / size.width
    window = pixels[_span(tile.top, tile.height, down), _span(tile.left, tile.width, across)]
    if window.shape != target.shape:
        # Linear interpolation skips pixels, and so thin strokes, once it shrinks by more than half.
        method = cv2.INTER_AREA if min(down, across) > 2 else cv2.INTER_LINEAR
        in_place = target if target.dtype == window.dtype else None
        window = cv2.resize(window, (tile.width, tile.height), in_place, interpolation=method)
    if window is not target:
        target[...] = window


def _span(start: int, length: int, scale: float) -> slice:
    first = int(start * scale)
    return slice(first, max(round((start + length) * scale), first + 1))
