"""What the six stages cost an item with empty work: every queue and thread hop, no batching."""

import asyncio
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np
import uvloop

from harness import report
from streamocr.pipeline.config.settings import Settings
from streamocr.pipeline.engine.scope import open_scopes
from streamocr.stages.models.model import Model
from streamocr.stages.shapes.gears import Gear, Gears, Wanted
from streamocr.stages.task import Sample

ITEMS, CALLERS, ROUNDS = 5_000, 20, 5
GEARS = Gears([Gear(1, 1, 1)])
PIXEL = Sample(np.zeros((1, 1, 3), np.uint8), Wanted(1, 1), (0, 0, 0))


class Nothing:
    """A task, device, lane and slot that do nothing."""

    lanes, signature = 2, GEARS.signature("uint8")

    def __init__(self):
        self.inputs, self.outputs = {"pixels": np.empty(3, np.uint8)}, {"value": np.empty(1)}

    def sample(self, request):
        return PIXEL

    def decode(self, request, layout, parts):
        return request

    def open_lane(self, model, number):
        return self

    def new_slot(self):
        return Nothing()

    def bind(self, shapes):
        return {"value": (1, 1)}

    def run(self):
        pass

    def close(self):
        pass


async def microseconds_an_item(callers: int) -> float:
    model = Model("detector", Path(), GEARS, Nothing.signature)
    async with open_scopes(Nothing(), [(Nothing(), model)], Settings()) as scopes:
        (scope,) = scopes.values()

        async def call() -> None:
            for number in range(ITEMS // callers):
                await scope.submit([number])

        started = time.perf_counter()
        await asyncio.gather(*(call() for _ in range(callers)))
        return (time.perf_counter() - started) / ITEMS * 1e6


def typical(loop, callers: int) -> float:
    return median(loop.run(microseconds_an_item(callers)) for _ in range(ROUNDS))


if __name__ == "__main__":
    print(f"one item at a time, end to end: {typical(uvloop, 1):.0f} us")
    results = [
        report(f"us an item on {loop.__name__}", typical(loop, CALLERS), at_most=250)
        for loop in (uvloop, asyncio)
    ]
    sys.exit(not all(results))
