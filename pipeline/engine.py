"""The device, the models and their scopes, with one lifetime."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import anyio

from pipeline.metrics import Stats
from pipeline.plan import device_for, plan
from pipeline.scope import Scope, open_scopes
from pipeline.settings import Settings
from pipeline.threads import Threads
from stages.devices.cores import usable_cores
from stages.devices.protocol import Device
from stages.ocr.detection import View
from stages.ocr.geometry import Quad
from stages.ocr.recognition import Crop, Reading


@dataclass(frozen=True)
class Engine:
    device: Device
    description: str
    scopes: Mapping[str, Scope[Any, Any]]
    """By their models' names, in the order of their indices."""
    threads: Threads
    """For host work outside the stages, such as decoding images."""

    @property
    def detector(self) -> Scope[View, list[Quad]]:
        return self.scopes["detector"]

    @property
    def recognizer(self) -> Scope[Crop, Reading]:
        return self.scopes["recognizer"]

    def stats(self) -> Stats:
        return Stats(self.description, {name: it.stats() for name, it in self.scopes.items()})


@asynccontextmanager
async def open_engine(settings: Settings, own_device: Device | None) -> AsyncIterator[Engine]:
    async with Threads(usable_cores() + 1, "host") as threads:
        device = own_device or await threads.run(device_for, settings)
        try:
            planned = await threads.run(plan, settings, device)
            description = await threads.run(lambda: device.description)
            async with open_scopes(device, planned, settings) as scopes:
                names = (model.name for _, model in planned)
                yield Engine(device, description, dict(zip(names, scopes, strict=True)), threads)
        finally:
            with anyio.CancelScope(shield=True):
                await threads.run(device.close)
