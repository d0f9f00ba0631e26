"""The device, the two models and their scopes, with one lifetime."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial

import anyio

from pipeline.scope import Scope, open_scopes
from pipeline.settings import Settings
from pipeline.threads import Threads
from stages.devices import open_device
from stages.devices.cores import usable_cores
from stages.devices.protocol import Device
from stages.models.find import find_models
from stages.models.model import Model
from stages.models.prepare import prepare_model
from stages.ocr.detection import Detection, View
from stages.ocr.geometry import Quad
from stages.ocr.recognition import Crop, Reading, Recognition


@dataclass(frozen=True)
class Engine:
    device: Device
    detector: Scope[View, list[Quad]]
    recognizer: Scope[Crop, Reading]
    threads: Threads
    """For host work outside the stages, such as decoding images."""


@asynccontextmanager
async def open_engine(settings: Settings, own_device: Device | None) -> AsyncIterator[Engine]:
    async with Threads(usable_cores() + 1, "host") as threads:
        device = own_device or await threads.run(device_for, settings)
        try:
            detector, recognizer = await threads.run(_models_for, settings, device)
            detection = Detection(settings.detector.box_threshold, settings.detector.unclip)
            recognition = Recognition(recognizer.alphabet)
            async with open_scopes(
                device, [(detection, detector), (recognition, recognizer)], settings
            ) as scopes:
                yield Engine(device, scopes[0], scopes[1], threads)
        finally:
            with anyio.CancelScope(shield=True):
                await threads.run(device.close)


def device_for(settings: Settings) -> Device:
    return open_device(
        settings.device,
        streams=settings.streams,
        threads=settings.threads,
        cache=settings.cache_dir,
    )


def _models_for(settings: Settings, device: Device) -> tuple[Model, Model]:
    files = find_models(settings.models, settings.language)
    prepare = partial(prepare_model, pixel_type=device.pixel_type, cache=settings.cache_dir)
    detector = settings.detector
    return (
        prepare(files.detector, "detector", detector.gears.build(), threshold=detector.threshold),
        prepare(files.recognizer, "recognizer", settings.recognizer.gears.build()),
    )
