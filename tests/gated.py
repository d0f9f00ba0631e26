"""A gear device and a task that stop at gates, so that tests steer them by events."""

import asyncio
import threading
from collections import Counter
from contextlib import asynccontextmanager
from pathlib import Path

import numpy as np

from streamocr.pipeline.config.settings import Settings
from streamocr.pipeline.engine.scope import open_scopes
from streamocr.stages.errors import DeviceLostError
from streamocr.stages.models.model import Model
from streamocr.stages.shapes.gears import Gears, Wanted, grid
from streamocr.stages.shapes.tensors import view
from streamocr.stages.task import Sample

DEADLINE = 20  # only a failing test waits this long
FAULT, LOST, UNDECODABLE = 251, 252, 253


class Gates:
    def __init__(self, *closed):
        self.arrivals = Counter()
        self._closed = set(closed)
        self._changed = threading.Condition()

    def go_through(self, name):
        with self._changed:
            self.arrivals[name] += 1
            self._changed.notify_all()
            assert self._changed.wait_for(lambda: name not in self._closed, DEADLINE)

    def open(self):
        with self._changed:
            self._closed.clear()
            self._changed.notify_all()

    def close(self, name):
        self._closed.add(name)

    async def reached(self, name, times=1):
        def wait():
            with self._changed:
                return self._changed.wait_for(lambda: self.arrivals[name] >= times, DEADLINE)

        assert await asyncio.to_thread(wait), f"{name} was not reached {times} times"


async def until(condition, deadline=DEADLINE):
    """For states that have no event, such as statistics and progress."""
    async with asyncio.timeout(deadline):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.002)


class Echo:
    """A request is a number. It becomes a picture of that shade, which the device gives back."""

    def __init__(self, gates):
        self._gates = gates

    def sample(self, number):
        self._gates.go_through("preprocess")
        return Sample(np.full((2, 2, 3), number, np.uint8), Wanted(32, 32), (0, 0, 0))

    def decode(self, number, layout, parts):
        self._gates.go_through("postprocess")
        if number == UNDECODABLE:
            raise ValueError("undecodable")
        return int(parts[0].outputs["shade"][0])


class GatedDevice:
    """Takes floats and notes shapes when a gear is bound, as an Ascend gear model does."""

    description, pixel_type, accelerated = "gated", "float32", True

    def __init__(self, gates, lanes=1):
        self.gates, self.lanes = gates, lanes
        self.open_lanes, self.batches, self.faults = set(), [], []
        self.dead_lanes = set()

    def open_lane(self, model, number):
        lane = _Lane(self, model, number)
        self.open_lanes.add(lane)
        return lane

    def close(self):
        assert not self.open_lanes


class _Lane:
    def __init__(self, device, model, number):
        self.device, self.number, self.thread = device, number, threading.get_ident()
        self.signature = model.signature

    def new_slot(self):
        return _Slot(self)

    def check(self, on_own_thread):
        if self not in self.device.open_lanes:
            self.device.faults.append("used after it was closed")
        if on_own_thread and threading.get_ident() != self.thread:
            self.device.faults.append("used from another thread")

    def close(self):
        self.check(on_own_thread=True)
        self.device.open_lanes.remove(self)


class _Slot:
    def __init__(self, lane):
        self._lane, self._device = lane, lane.device
        self.inputs = {"pixels": np.empty(8 * 32 * 32 * 3, np.float32)}
        self.outputs = {"shade": np.empty(8, np.float32)}

    def bind(self, shapes):
        self._device.gates.go_through("set-dims")
        self._lane.check(on_own_thread=False)
        self._shape = shapes["pixels"]
        return {"shade": (self._shape[0], 1)}

    def run(self):
        self._device.gates.go_through("device")
        self._lane.check(on_own_thread=True)
        shades = view(self.inputs["pixels"], self._shape)[:, 0, 0, 0]
        self._device.batches.append(shades.astype(int).tolist())
        self.outputs["shade"][: len(shades)] = shades
        if LOST in shades or self._lane.number in self._device.dead_lanes:
            raise DeviceLostError("the card fell out")
        if FAULT in shades:
            raise RuntimeError("a passing fault")


class Watched:
    """The real device, with a gate before each run."""

    def __init__(self, device, gates):
        self._device, self._gates, self.lost = device, gates, False

    def __getattr__(self, name):
        return getattr(self._device, name)

    def open_lane(self, model, number):
        lane = self._device.open_lane(model, number)
        new_slot = lane.new_slot
        lane.new_slot = lambda: self._gated(new_slot(), model.name)
        return lane

    def _gated(self, slot, role):
        run = slot.run

        def gated_run():
            self._gates.go_through(role)
            if self.lost:
                raise DeviceLostError("the card fell out")
            run()

        slot.run = gated_run
        return slot


@asynccontextmanager
async def echo_scope(gates, batches=(1,), lanes=1, **settings):
    device = GatedDevice(gates, lanes)
    gears = Gears(grid((32,), (32,), batches, 8 * 32 * 32))
    model = Model("detector", Path(), gears, gears.signature("float32"))
    chosen = Settings(**{"workers": 2} | settings)
    async with open_scopes(device, [(Echo(gates), model)], chosen) as scopes:
        yield scopes["detector"], device
    assert not device.open_lanes
    assert not device.faults
