"""`streamocr prepare` and `streamocr doctor`."""

import platform
import shutil
from importlib.metadata import version
from pathlib import Path

import cv2
import numpy as np

from pipeline import Pipeline, SetupError
from pipeline.config import preset_names
from pipeline.engine import device_for
from pipeline.sinks.text import printable
from stages.devices.cores import usable_cores
from stages.models.catalog import LANGUAGES
from stages.models.find import find_models
from stages.models.model import ModelFiles
from stages.shapes.gears import Gears

LIBRARIES = ("openvino", "onnx", "av", "opencv-python-headless", "pillow", "pypdfium2", "anyio")
PROBE_TEXT = "2468 1357"  # every recogniser knows the digits


async def warm_up(ocr: Pipeline) -> None:
    """Fills the caches, and proves that the models read."""
    picture = np.full((160, 480, 3), 255, np.uint8)
    cv2.putText(picture, PROBE_TEXT, (40, 100), cv2.FONT_HERSHEY_SIMPLEX, 1.5, (0, 0, 0), 3)
    async with ocr:
        frame = await ocr.read(picture, roi=(0, 0, 1, 1))
    if "".join(frame.text.split()) != "".join(PROBE_TEXT.split()):
        raise SetupError(f"the models read the test picture '{PROBE_TEXT}' as '{frame.text}'")


def copy_models(files: ModelFiles, folder: Path, language: str | None) -> None:
    script = LANGUAGES[language] if language else None
    for graph, name in zip(files, ("det", f"{script}_rec" if script else "rec"), strict=True):
        (folder / name).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(graph, folder / name / "inference.onnx")
        if (description := graph.with_name("inference.yml")).exists():
            shutil.copyfile(description, folder / name / description.name)


async def diagnose(ocr: Pipeline) -> bool:
    """Prints a report, downloading nothing. True if the pipeline works."""
    settings = ocr.settings
    _row("streamocr", f"{version('streamocr')}, Python {platform.python_version()}")
    _row("libraries", ", ".join(f"{name} {version(name)}" for name in LIBRARIES))
    _row("system", f"{platform.platform()}, {usable_cores()} usable cores")
    _row("cache", settings.cache_dir)
    _row("presets", ", ".join(preset_names()))
    _row("detector gears", _describe(settings.detector.gears.build()))
    _row("recognizer gears", _describe(settings.recognizer.gears.build()))
    try:
        _row("device", device_for(settings).description)
        files = find_models(settings.models, settings.language, download=False)
        _row("detector", files.detector)
        _row("recognizer", files.recognizer)
        await warm_up(ocr)
    except SetupError as error:
        _row("missing", error)
        return False
    _row("self-test", "passed; nothing is missing")
    return True


def _describe(gears: Gears) -> str:
    axes = {"heights": gears.heights, "widths": gears.widths, "batches": gears.batches}
    listed = "; ".join(f"{name} {' '.join(map(str, values))}" for name, values in axes.items())
    return f"{len(gears.all)}: {listed}"


def _row(name: str, value: object) -> None:
    print(f"{name:<18}{printable(str(value))}")
