"""The device, the models and their scopes, with one lifetime."""

import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import anyio
from anyio.abc import TaskGroup

from streamocr.pipeline.config.settings import Settings
from streamocr.pipeline.engine.admission import Admission
from streamocr.pipeline.engine.loader import Loader
from streamocr.pipeline.engine.plan import Planner, device_for
from streamocr.pipeline.engine.scope import Scope, Scopes, open_scopes
from streamocr.pipeline.engine.stats import Stats
from streamocr.pipeline.engine.threads import Threads
from streamocr.stages.devices.cores import usable_cores
from streamocr.stages.devices.protocol import Device
from streamocr.stages.errors import InputError, ModelError
from streamocr.stages.models.catalog import script_of
from streamocr.stages.ocr.detection import View
from streamocr.stages.ocr.geometry import Quad
from streamocr.stages.ocr.recognition import Crop, Reading

log = logging.getLogger("streamocr")


class Engine:
    def __init__(
        self, planner: Planner, description: str, scopes: Scopes, threads: Threads, tasks: TaskGroup
    ) -> None:
        settings, device = planner.settings, planner.device
        self.lanes = device.lanes
        self.scopes: Mapping[str, Scope[Any, Any]] = scopes
        """By name, in the order of their indices. Those that are opened on demand follow."""
        self.threads = threads
        """For host work outside the stages, such as decoding images."""
        self.in_flight = settings.in_flight or device.lanes * (4 if device.accelerated else 2)
        """How many pictures at once keep the device fed."""
        self.admission = Admission(self.in_flight)
        self._planner, self._description = planner, description
        self._loader = Loader(scopes, threads, tasks)
        self._has_tiny_detector = planner.has_tiny_detector

    @property
    def reads_text(self) -> bool:
        return "recognizer" in self.scopes

    async def detector(self, *, tiny: bool = False) -> Scope[View, list[Quad]]:
        """The main one stands in for a `tiny` one that is missing."""
        try:
            if tiny and self._has_tiny_detector:
                return await self._loader.scope("tiny_detector", self._planner.tiny_detector)
        except ModelError as error:
            if self._has_tiny_detector:
                log.warning("video will be slower: %s", error)
            self._has_tiny_detector = False
        return self.scopes["detector"]

    async def recognizer(self, language: str | None) -> Scope[Crop, Reading]:
        """Raises `InputError` if it is missing, as only its own sources need it."""
        if (script := script_of(language)) == script_of(self._planner.settings.language):
            return self.scopes["recognizer"]
        plan = partial(self._planner.recognizer, language)
        try:
            return await self._loader.scope(f"recognizer_{script or 'default'}", plan)
        except ModelError as error:
            cause = " ".join(str(error).splitlines())
            message = f"the recogniser for language '{language}' cannot be loaded: {cause}"
            raise InputError(message, "failed") from error

    def stats(self) -> Stats:
        return Stats(self._description, {name: it.stats() for name, it in self.scopes.items()})


@asynccontextmanager
async def open_engine(settings: Settings, own_device: Device | None) -> AsyncIterator[Engine]:
    async with Threads(usable_cores() + 1, "host") as threads:
        device = own_device or await threads.run(device_for, settings)
        try:
            planner = await threads.run(Planner, settings, device)
            planned = await threads.run(planner.scopes)
            description = await threads.run(lambda: device.description)
            async with (
                open_scopes(device, planned, settings) as scopes,
                anyio.create_task_group() as tasks,
            ):
                try:
                    yield Engine(planner, description, scopes, threads, tasks)
                finally:
                    tasks.cancel_scope.cancel()
        finally:
            with anyio.CancelScope(shield=True):
                await threads.run(device.close)
