"""`streamocr prepare` and `streamocr doctor`."""

import platform
import shutil
from collections.abc import Sequence
from contextlib import closing
from importlib import metadata
from itertools import islice
from pathlib import Path

from streamocr import DeviceError, Pipeline, SetupError
from streamocr.pipeline.cli.comparison import compare_with_cpu
from streamocr.pipeline.cli.options import on_loop
from streamocr.pipeline.config.options import other_languages
from streamocr.pipeline.config.paths import preset_names
from streamocr.pipeline.engine.plan import Planner, device_for, ocr_files
from streamocr.pipeline.read.picture import PROBE_TEXT, probe_picture
from streamocr.pipeline.sinks.text import printable
from streamocr.stages.devices.ascend.runtime import card_count
from streamocr.stages.devices.cores import usable_cores
from streamocr.stages.models import dictionary
from streamocr.stages.models.find import find_model, folder_for
from streamocr.stages.models.model import CONVERTED, Model
from streamocr.stages.shapes.tensors import spelled

LIBRARIES = (
    "openvino", "onnx", "onnxruntime", "onnxruntime-gpu", "av", "opencv-python-headless", "pillow",
    "pypdfium2", "anyio", "ray",
)  # fmt: skip


def prepare_all(ocr: Pipeline, to: Path | None) -> None:
    """The slow steps run on the main thread, where Ctrl-C ends them at once."""
    settings = ocr.settings
    if not ocr_files(settings, complete=True) and to:
        raise SetupError("--to copies the OCR models, and these scopes use none")
    with closing(device_for(settings)) as device:
        planner = Planner(settings, device)
        models = _models(planner)
        others = {it: planner.recognizer(it).model for it in other_languages(settings)}
    for model in [*models, *others.values()]:
        _row(model.name, model.path)
    if any(model.is_converted for model in models) and not card_count():
        print("Converted, but not tested: this host has no Ascend card.")
    else:
        _row("self-test", on_loop(_self_test(ocr)))
        print(f"Ready. The compiled models are in {settings.cache_dir}")
    if to:
        for (role, original), model in zip(ocr_files(settings).items(), models, strict=False):
            _copy(model, original, to / folder_for(role, settings.language))
        for language, model in others.items():
            original = find_model("recognizer", settings.models, language)
            _copy(model, original, to / folder_for("recognizer", language))
        print(f"Copied the models. Use them with --models {to}")


def diagnose(ocr: Pipeline, inputs: Sequence[str]) -> bool:
    """Prints a report, downloading nothing. True if the pipeline works."""
    settings = ocr.settings
    installed = (it for name in LIBRARIES for it in islice(metadata.distributions(name=name), 1))
    _row("streamocr", f"{metadata.version('streamocr')}, Python {platform.python_version()}")
    _row("libraries", ", ".join(f"{it.name} {it.version}" for it in installed))
    _row("system", f"{platform.platform()}, {usable_cores()} usable cores")
    _row("cache", settings.cache_dir)
    _row("presets", ", ".join(preset_names()))
    try:
        with closing(device_for(settings)) as device:
            _row("device", device.description)
            for role, path in ocr_files(settings, download=False).items():
                _row(role, path)
            for language in other_languages(settings):
                path = find_model("recognizer", settings.models, language, download=False)
                _row(f"recognizer ({language})", path)
            for model in _models(Planner(settings, device)):
                _row(f"{model.name} gears", _describe(model))
        _row("self-test", on_loop(_self_test(ocr)))
    except SetupError as error:
        _row("missing", *str(error).splitlines())
        return False
    if device.description.startswith("cpu") and not inputs:
        return True
    if not settings.reads_text or any(
        it.suffix == CONVERTED for it in ocr_files(settings).values()
    ):
        _row("against the CPU", "not compared: that takes OCR, with --models that are ONNX files")
        return True
    comparison = on_loop(compare_with_cpu(ocr, inputs))
    _row("against the CPU", *comparison.report())
    return comparison.agrees


async def _self_test(ocr: Pipeline) -> str:
    """Fills the caches, and proves that the models load and, if they are OCR's, work."""
    async with ocr:
        if any(scope.model or scope.operator for scope in ocr.settings.scopes):
            return "your own scopes load; they were not run"
        try:
            whole = (0, 0, 1, 1) if ocr.settings.reads_text else None
            frame = await ocr.read(probe_picture(), roi=whole, ignore=(), pages=1)
        except DeviceError as error:
            raise SetupError(f"the device failed the test picture: {error}") from error
    read = "".join(frame.text.split())
    if not frame.lines or (ocr.settings.reads_text and read != "".join(PROBE_TEXT.split())):
        raise SetupError(f"the models read the test picture '{PROBE_TEXT}' as '{frame.text}'")
    return "passed; nothing is missing"


def _models(planner: Planner) -> list[Model]:
    tiny = [planner.tiny_detector()] if planner.has_tiny_detector else []
    return [model for _, model in [*planner.scopes(), *tiny]]


def _copy(model: Model, original: Path, folder: Path) -> None:
    """The converted model if there is one, and otherwise the original."""
    source = model.path if model.is_converted else original
    folder.mkdir(parents=True, exist_ok=True)
    copy = shutil.copyfile(source, folder / f"inference{source.suffix}")
    if (description := original.with_name(dictionary.DESCRIPTION)).exists():
        shutil.copyfile(description, folder / description.name)  # the cache then knows the copy
    elif model.is_converted and model.alphabet:
        dictionary.write_beside(copy, model.alphabet)


def _describe(model: Model) -> str:
    inputs, gears = model.signature
    shapes = spelled({name: spec.axes for name, spec in inputs.items()})
    return f"{len(gears) or 'a range'}: {shapes}" if inputs else "those in its file"


def _row(name: str, *lines: object) -> None:
    for label, line in zip([name, *[""] * len(lines)], lines, strict=False):
        print(f"{label:<18}{printable(str(line))}")
