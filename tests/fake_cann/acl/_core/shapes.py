"""Shapes that may be known only in part: an axis is a range, and None is an unknown rank."""

from collections.abc import Sequence

Axis = tuple[int, int]  # lowest and highest size; a highest of -1 is unbounded
Extent = list[Axis] | None

ANY: Axis = (0, -1)


def extent_of(dims: Sequence[int], ranges: Sequence[Sequence[int]] | None = None) -> Extent:
    if list(dims) == [-2]:
        return None
    pairs = zip(dims, ranges or [ANY] * len(dims), strict=True)
    return [tuple(pair) if size == -1 else (size, size) for size, pair in pairs]


def dims_of(extent: Extent) -> tuple[int, ...]:
    return (-2,) if extent is None else tuple(low if low == high else -1 for low, high in extent)


def within(shape: Sequence[int], extent: Extent) -> bool:
    if extent is None:
        return True
    return len(shape) == len(extent) and all(
        low <= size and (high == -1 or size <= high)
        for size, (low, high) in zip(shape, extent, strict=True)
    )
