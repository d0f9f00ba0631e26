"""Stage 4: queue copy-in, run and copy-out on the slot's lane, and return without waiting."""

from collections.abc import Callable

from streamocr.stages.devices.protocol import Slot
from streamocr.stages.work import Bound, Completion, Running


def execute(bound: Bound, enqueue: Callable[[Slot], Completion]) -> Running:
    return Running(bound.batch, bound.slot, bound.noted_shapes, enqueue(bound.slot))
