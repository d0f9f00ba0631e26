"""The device, the models and their scopes, with one lifetime."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import anyio

from streamocr.pipeline.config.settings import Settings
from streamocr.pipeline.engine.admission import Admission
from streamocr.pipeline.engine.plan import device_for, plan
from streamocr.pipeline.engine.scope import Scope, open_scopes
from streamocr.pipeline.engine.stats import Stats
from streamocr.pipeline.engine.threads import Threads
from streamocr.stages.devices.cores import usable_cores
from streamocr.stages.devices.protocol import Device
from streamocr.stages.ocr.detection import View
from streamocr.stages.ocr.geometry import Quad
from streamocr.stages.ocr.recognition import Crop, Reading


@dataclass(frozen=True)
class Engine:
    lanes: int
    description: str
    scopes: Mapping[str, Scope[Any, Any]]
    """By their models' names, in the order of their indices."""
    threads: Threads
    """For host work outside the stages, such as decoding images."""
    in_flight: int
    """How many pictures at once keep the device fed."""
    admission: Admission

    @property
    def detector(self) -> Scope[View, list[Quad]]:
        return self.scopes["detector"]

    @property
    def tiny_detector(self) -> Scope[View, list[Quad]]:
        return self.scopes.get("tiny_detector", self.detector)

    @property
    def recognizer(self) -> Scope[Crop, Reading]:
        return self.scopes["recognizer"]

    @property
    def reads_text(self) -> bool:
        return "recognizer" in self.scopes

    def stats(self) -> Stats:
        scopes = {name: scope.stats() for name, scope in self.scopes.items()}
        used = {name: it for name, it in scopes.items() if name != "tiny_detector" or it.gears}
        return Stats(self.description, used)


@asynccontextmanager
async def open_engine(settings: Settings, own_device: Device | None) -> AsyncIterator[Engine]:
    async with Threads(usable_cores() + 1, "host") as threads:
        device = own_device or await threads.run(device_for, settings)
        try:
            planned = await threads.run(plan, settings, device)
            description = await threads.run(lambda: device.description)
            async with open_scopes(device, planned, settings) as scopes:
                in_flight = settings.in_flight or device.lanes * (4 if device.accelerated else 2)
                admission = Admission(in_flight)
                yield Engine(device.lanes, description, scopes, threads, in_flight, admission)
        finally:
            with anyio.CancelScope(shield=True):
                await threads.run(device.close)
