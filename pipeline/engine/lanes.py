"""A scope's lanes: the thread that drives each, their slots, and the loss of one."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from time import perf_counter

import anyio

from streamocr.pipeline.engine.threads import Call, Threads
from streamocr.stages.devices.protocol import Device, Lane, Slot
from streamocr.stages.errors import DeviceError, DeviceLostError, SetupError, as_device_error
from streamocr.stages.models.model import Model

log = logging.getLogger("streamocr")


@dataclass
class OpenLane:
    lane: Lane
    thread: Threads
    free: list[Slot]
    busy: float = 0.0
    running_since: float | None = None
    lost: bool = False

    def run(self, slot: Slot) -> None:
        self.running_since = began = perf_counter()
        try:
            with as_device_error():
                slot.run()
        finally:
            self.running_since, self.busy = None, self.busy + perf_counter() - began


@asynccontextmanager
async def open_lane(
    device: Device, model: Model, number: int, slots: int
) -> AsyncIterator[OpenLane]:
    """One thread opens, runs and closes the lane."""
    opened: list[Lane] = []  # known even if the opening is cancelled

    def load() -> list[Slot]:
        try:
            with as_device_error():
                opened.append(device.open_lane(model, number))
                return [opened[0].new_slot() for _ in range(slots)]
        except DeviceError as error:
            message = f"cannot load {model.path} on {device.description}: {error}"
            raise SetupError(message) from error

    async with Threads(1, f"{model.name}-lane") as thread:
        try:
            free = await thread.run(load)
            yield OpenLane(opened[0], thread, free)
        finally:
            with anyio.CancelScope(shield=True):
                for lane in opened:
                    await thread.run(lane.close)  # after whatever is still queued


class LanePool:
    """Hands out slots on the idlest lane. `on_lost` hears when no lane is left."""

    def __init__(
        self, lanes: Sequence[OpenLane], on_lost: Callable[[DeviceLostError], None]
    ) -> None:
        self.lanes, self._on_lost = lanes, on_lost
        self._lane_of = {id(slot): lane for lane in lanes for slot in lane.free}
        self.slots = len(self._lane_of)
        self._vacancies = asyncio.Semaphore(self.slots)

    async def take(self) -> Slot:
        while True:  # the slots of a lost lane use up their vacancies, and are never taken
            await self._vacancies.acquire()
            idlest = max(self.lanes, key=lambda lane: 0 if lane.lost else len(lane.free))
            if idlest.free and not idlest.lost:
                return idlest.free.pop()

    def free(self, slot: Slot) -> None:
        self._lane_of[id(slot)].free.append(slot)
        self._vacancies.release()

    def enqueue(self, slot: Slot) -> Call[None]:
        lane = self._lane_of[id(slot)]
        return lane.thread.submit(lane.run, slot)

    def retire(self, slot: Slot, error: DeviceLostError) -> None:
        lane = self._lane_of[id(slot)]
        was_lost, lane.lost = lane.lost, True
        if all(lane.lost for lane in self.lanes):
            self._on_lost(error)
        elif not was_lost:
            log.warning("a lane is lost, and its work moves to the others: %s", error)
