"""Stage 3: resize and cast a batch into a slot, and bind the gear's dims to it."""

import cv2

from stages.shapes.gears import Size, Tile
from stages.shapes.tensors import Array, view
from stages.work import Bound, Seated


def set_dims(seated: Seated) -> Bound:
    batch, slot = seated.batch, seated.slot
    cells = view(slot.input, batch.gear.dims)
    for row, (assembly, tile) in enumerate(batch.rows):
        cell, sample = cells[row], assembly.sample
        cell[: tile.height, : tile.width] = _resized(sample.pixels, assembly.layout.size, tile)
        if tile.height < batch.gear.height:
            cell[tile.height :] = sample.padding
        if tile.width < batch.gear.width:
            cell[: tile.height, tile.width :] = sample.padding
    if len(batch.rows) < batch.gear.batch:
        cells[len(batch.rows) :] = 0
    return Bound(batch, slot, slot.bind(batch.gear))


def _resized(pixels: Array, size: Size, tile: Tile) -> Array:
    if pixels.shape[:2] == size == tile[2:]:
        return pixels
    down, across = pixels.shape[0] / size.height, pixels.shape[1] / size.width
    window = pixels[_span(tile.top, tile.height, down), _span(tile.left, tile.width, across)]
    # Linear interpolation skips pixels, and so thin strokes, once it shrinks by more than half.
    method = cv2.INTER_AREA if min(down, across) > 2 else cv2.INTER_LINEAR
    return cv2.resize(window, (tile.width, tile.height), interpolation=method)


def _span(start: int, length: int, scale: float) -> slice:
    first = int(start * scale)
    return slice(first, max(round((start + length) * scale), first + 1))
