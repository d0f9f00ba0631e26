"""Stage 4: queue copy-in, run and copy-out on the slot's lane, and return without waiting."""

from concurrent.futures import Executor

from stages.work import Bound, Running


def execute(bound: Bound, lane_thread: Executor) -> Running:
    return Running(bound.batch, bound.slot, bound.noted_shapes, lane_thread.submit(bound.slot.run))
