"""Overlap and the host's ceiling, for the `detection` preset on the emulated NPU.

The emulated device computes nothing. So that the host still does its real work, postprocess is
given the maps that the CPU found for the same picture.
"""

import asyncio
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import cv2
import numpy as np
import uvloop
from PIL import Image, ImageDraw, ImageFont

from harness import report
from streamocr import Pipeline
from streamocr.pipeline.engine.plan import Planner, device_for
from streamocr.pipeline.engine.scope import open_scopes
from streamocr.stages.postprocess import postprocess
from streamocr.stages.preprocess import preprocess
from streamocr.stages.profile_select import ProfileSelector
from streamocr.stages.set_dims import set_dims
from streamocr.stages.shape_resolve import shape_resolve
from streamocr.stages.task import Part
from streamocr.stages.tasks.boxes import WithoutMaps
from streamocr.stages.work import Assigned, Running, Submission

FAKE_CANN = Path(__file__).parent.parent / "tests" / "fake_cann"
SIZES = ((640, 480), (1280, 720), (1920, 1080))  # one for each gear
ITEMS, CALLERS, ROUNDS = 300, 8, 5


@dataclass
class Replayed:
    task: object
    maps: dict

    def sample(self, picture):
        return self.task.sample(picture)

    def decode(self, picture, layout, parts):
        return self.task.decode(picture, layout, [Part(parts[0].tile, self.maps)])


class Done:
    error = None


def page(size):
    image = Image.new("RGB", size, "white")
    font = ImageFont.load_default(size[1] // 30)
    for row in range(10):
        ImageDraw.Draw(image).text((30, size[1] * row // 10), f"Line {row} of ten", "black", font)
    return np.asarray(image)


async def real_maps(picture):
    async with Pipeline("detection", device="cpu") as detector:
        found = await detector.infer(picture)
    return {"score": found.score[None], "kernel": found.kernel[None]}


def serial(device, task, model, picture):
    """Seconds an item for the same six stages, one after another on one thread."""
    lane, selector = device.open_lane(model, 0), ProfileSelector(model.gears, 0)
    slot = lane.new_slot()
    began = time.perf_counter()
    for _ in range(ITEMS):
        (batch,) = selector.add(preprocess(task, Submission([picture])), 0)
        bound = set_dims(Assigned(batch, slot))
        slot.run()
        postprocess(task, shape_resolve(Running(batch, slot, bound.noted_shapes, Done)))
    seconds = time.perf_counter() - began
    lane.close()
    return seconds / ITEMS


async def pipelined(device, task, model, picture, settings):
    """Seconds an item, the host's processor seconds an item, and the device's busy share."""
    async with open_scopes(device, [(task, model)], settings) as scopes:
        (scope,) = scopes.values()
        left = iter(range(ITEMS))

        async def call():
            for _ in left:
                await scope.submit([picture])

        before = time.perf_counter(), time.process_time(), emulator.statistics()["busy_seconds"]
        await asyncio.gather(*(call() for _ in range(CALLERS)))
        after = time.perf_counter(), time.process_time(), emulator.statistics()["busy_seconds"]
    seconds, processor, busy = np.subtract(after, before)
    return seconds / ITEMS, processor / ITEMS, busy / seconds


def measure(size):
    settings, picture = Pipeline("detection", device="ascend").settings, page(size)
    device = device_for(settings)
    ((task, model),) = Planner(settings, device).scopes()
    work = device, Replayed(task, uvloop.run(real_maps(picture))), model, WithoutMaps(picture)

    def one_round():
        emulator.configure(execute_ms=0)
        host, (_, processor, _) = serial(*work), uvloop.run(pipelined(*work, settings))
        emulator.configure(execute_ms=host * 1000)
        seconds, _, busy = uvloop.run(pipelined(*work, settings))
        return host, processor, busy, serial(*work) / seconds

    host, processor, busy, gain = map(
        median, zip(*(one_round() for _ in range(ROUNDS)), strict=True)
    )
    print(f"\n{size[0]}x{size[1]}: host time {host * 1000:.2f} ms")
    print(f"ceiling: {1 / processor:.0f} detections a second for each core")
    return [report("device busy", busy, at_least=0.9), report("gain", gain, at_least=1.8)]


if __name__ == "__main__":
    sys.path.append(str(FAKE_CANN))
    os.environ["PATH"] = os.pathsep.join([str(FAKE_CANN / "bin"), os.environ["PATH"]])
    os.environ["STREAMOCR_ASCEND__PYTHON"] = sys.executable
    from acl import emulator

    cv2.setNumThreads(1)  # as the command does
    emulator.configure(compute=False)
    results = [met for size in SIZES for met in measure(size)]
    sys.exit(not all(results))
