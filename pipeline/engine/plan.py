"""From the settings to the device, and to the task and model of each scope."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from streamocr.pipeline.config.scopes import ScopeSettings
from streamocr.pipeline.config.settings import Settings
from streamocr.stages.devices import open_device
from streamocr.stages.devices.protocol import Device, DeviceOptions
from streamocr.stages.errors import ConfigError, ModelError
from streamocr.stages.models.catalog import TIERS
from streamocr.stages.models.find import find_model
from streamocr.stages.models.model import CONVERTED, KERNELS, Model, Role
from streamocr.stages.models.prepare import prepare_model
from streamocr.stages.ocr.detection import Detection
from streamocr.stages.ocr.recognition import HEIGHT, STEP, Recognition
from streamocr.stages.shapes.gears import ALIGNMENT, Gears, NearestGears
from streamocr.stages.shapes.profiles import Profiles
from streamocr.stages.shapes.tensor_gears import TensorGears
from streamocr.stages.task import Task
from streamocr.stages.tasks.boxes import Boxes
from streamocr.stages.tasks.functions import Functions

ROLES: tuple[Role, ...] = ("detector", "recognizer")  # scopes 0 and 1
# On a card each gear takes seconds to build, or minutes, and padding costs next to nothing.
FEW_GEARS: dict[Role, dict[str, Any]] = {
    "detector": {"heights": (736, 1280), "widths": (832, 1280)},
    "recognizer": {"widths": (320, 640, 1280), "batches": (16,)},
}

log = logging.getLogger("streamocr")


class Planned(NamedTuple):
    task: Task[Any, Any]
    model: Model


def device_for(settings: Settings) -> Device:
    options = DeviceOptions(
        settings.cache_dir,
        settings.streams,
        settings.threads,
        settings.precision,
        **settings.ascend.model_dump(),
        provider=settings.onnxruntime.provider,
        provider_options={key: str(it) for key, it in settings.onnxruntime.options.items()},
    )
    return open_device(settings.device, options)


def ocr_files(
    settings: Settings, *, download: bool = True, complete: bool = False
) -> dict[Role, Path]:
    """Those of the OCR models that the scopes use.

    The tiny detector is optional. It is downloaded along with the others, or for a `complete` set,
    so that a cache without it needs no network.
    """
    boxes = any(scope.task and not scope.model for scope in settings.scopes)
    roles = ROLES if settings.reads_text else ROLES[:boxes]
    find = partial(find_model, models=settings.models, language=settings.language)
    try:
        files = {role: find(role, download=False) for role in roles}
    except ModelError:
        files, complete = {role: find(role, download=download) for role in roles}, True
    if settings.reads_text and settings.models != "tiny":
        try:
            files["tiny_detector"] = find("tiny_detector", download=complete)
        except ModelError as error:
            if complete and settings.models in TIERS:
                log.warning("video will be slower: %s", str(error).partition("\n")[0])
    return files


def _under_graph_gears(scopes: list[ScopeSettings], graph: Settings) -> list[ScopeSettings]:
    """Graph-wide gears are those of the graph's input, and void every scope's own."""
    if not (graph.input_shape or graph.input_dims):
        return scopes
    first, *rest = scopes
    wide = {"input_shape": graph.input_shape or first.input_shape, "input_dims": graph.input_dims}
    return [
        first.model_copy(update=wide),
        *(it.model_copy(update=dict.fromkeys(wide)) if it.input_dims else it for it in rest),
    ]


class Planner:
    """Each model that it gives is converted for the device. Its calls may take minutes."""

    def __init__(self, settings: Settings, device: Device) -> None:
        self.settings, self.device = settings, device
        self._files = ocr_files(settings)
        scopes = list(settings.scopes)
        if settings.reads_text:
            given = {scope.index: scope for scope in scopes}
            scopes = [given.get(index, ScopeSettings(index=index)) for index in range(len(ROLES))]
        self._scopes = _under_graph_gears(scopes, settings)

    @property
    def has_tiny_detector(self) -> bool:
        """On a card it would cost more than it saves."""
        return "tiny_detector" in self._files and not self.device.accelerated

    def scopes(self) -> list[Planned]:
        """In the order of their indices."""
        return self._converted(*map(self._scope, self._scopes))

    def tiny_detector(self) -> Planned:
        """It is less sure of what it finds."""
        settings, gears = self.settings.detector, self._gears("detector", self._scopes[0])
        threshold = round(settings.threshold * 2 / 3, 3)
        model = self._prepared(self._files["tiny_detector"], "detector", gears, threshold)
        task = Detection(settings.box_threshold * 0.8, settings.unclip)
        return self._converted(Planned(task, replace(model, name="tiny_detector")))[0]

    def recognizer(self, language: str | None) -> Planned:
        path = find_model("recognizer", self.settings.models, language)
        return self._converted(self._ocr("recognizer", path, self._scopes[1]))[0]

    def _converted(self, *planned: Planned) -> list[Planned]:
        tasks, models = zip(*planned, strict=True)
        return list(map(Planned, tasks, self.device.convert(models)))

    def _scope(self, scope: ScopeSettings) -> Planned:
        with _blamed_on(scope):
            if scope.is_ocr:
                role = ROLES[scope.index]
                return self._ocr(role, self._files[role], scope)
            return self._boxes(scope) if scope.task else self._own(scope, _profiles(scope))

    def _ocr(self, role: Role, path: Path, scope: ScopeSettings) -> Planned:
        model = self._prepared(path, role, self._gears(role, scope))
        if KERNELS in model.outputs:
            raise ModelError(f"{path} gives kernels; use it with --config detection")
        task = self._detection() if role == "detector" else Recognition(model.alphabet)
        return Planned(task, model)

    def _boxes(self, scope: ScopeSettings) -> Planned:
        gears = NearestGears(self._gears("detector", scope).all)
        model = self._prepared(scope.model or self._files["detector"], "detector", gears)
        return Planned(Boxes(self._detection()), replace(model, name=f"scope-{scope.index}"))

    def _own(self, scope: ScopeSettings, profiles: Profiles | None) -> Planned:
        from streamocr.stages.models import own  # onnx is slow to import

        if scope.operator:
            given = scope.operator.model_dump()
            found = own.operator(**given, profiles=profiles, cache=self.settings.cache_dir)
        else:
            assert scope.model
            found = own.described(scope.model, profiles)
        model = Model(
            f"scope-{scope.index}",
            found.path,
            TensorGears(found.signature, scope.batched),
            found.signature,
            found.outputs,
            operator=found.operator,
            input_order=list(profiles.inputs if profiles else ()),
            weights=found.weights,
            output_bytes=round(scope.output_megabytes * 2**20),
        )
        return Planned(Functions.load(scope.preprocess, scope.postprocess), model)

    def _detection(self) -> Detection:
        return Detection(self.settings.detector.box_threshold, self.settings.detector.unclip)

    def _prepared(
        self, source: Path, role: Role, gears: Gears, threshold: float | None = None
    ) -> Model:
        chosen = self.settings.detector.model_fields_set
        if role == "detector" and source.suffix == CONVERTED and "threshold" in chosen:
            log.warning("%s keeps the detector.threshold that it was converted with", source)
        return prepare_model(
            source,
            role,
            gears,
            pixel_type=self.device.pixel_type,
            cache=self.settings.cache_dir,
            threshold=(threshold or self.settings.detector.threshold) if role == "detector" else 0,
        )

    def _gears(self, role: Role, scope: ScopeSettings) -> Gears:
        section = getattr(self.settings, role).gears
        if self.device.accelerated:
            chosen = section.model_dump(exclude_unset=True)
            section = section.model_copy(update=FEW_GEARS[role] | chosen)
        gears: Gears = section.build()
        if (profiles := _profiles(scope)) is None:
            return gears
        for gear in profiles.picture_gears():
            if role == "detector" and (gear.height % ALIGNMENT or gear.width % ALIGNMENT):
                raise ValueError(f"the sides of gear {gear} must be multiples of {ALIGNMENT}")
            if role == "recognizer" and (gear.height != HEIGHT or gear.width % STEP):
                raise ValueError(f"gear {gear} must be {HEIGHT} high and a multiple of {STEP} wide")
        return replace(gears, all=profiles.picture_gears())


def _profiles(scope: ScopeSettings) -> Profiles | None:
    if scope.input_dims and not scope.input_shape:
        raise ValueError("input_dims needs an input_shape")
    return Profiles.parse(scope.input_shape, scope.input_dims) if scope.input_shape else None


@contextmanager
def _blamed_on(scope: ScopeSettings) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ConfigError(f"scope {scope.index}: {error}") from error
