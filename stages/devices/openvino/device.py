"""The device and its lanes.

One dynamic-shape compile serves all of a model's gears, and builds a gear's kernels when it is
first used. That is about as fast as a static compile for each gear, in far less memory.
"""

import math
import platform
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, get_args

import openvino as ov

from streamocr.stages.devices import X86
from streamocr.stages.devices.cores import usable_cores
from streamocr.stages.devices.host import HostSlot, onnx_only
from streamocr.stages.devices.openvino.conversion import converted
from streamocr.stages.devices.openvino.graphs import compiled, precompiled
from streamocr.stages.devices.protocol import DeviceOptions
from streamocr.stages.errors import DeviceError, ModelError, SetupError
from streamocr.stages.models.model import Model, Role
from streamocr.stages.shapes.tensors import Tensors

# Each lane keeps its own activations, so past this count more cores widen the lanes instead.
MOST_LANES = 8
# The detector's are 300 MB, and its pictures are large enough to divide among cores, so its
# lanes share a load for every few cores.
MOST_DETECTORS = 2
# A lane borrows idle cores up to this count, which speeds up a lone picture or video. The
# recogniser's do not: a picture's lines spread over its lanes, which is a tenth faster.
LANE_REACH = 4


class OpenVinoDevice:
    pixel_type = "uint8"
    accelerated = False

    def __init__(self, options: DeviceOptions) -> None:
        if options.precision == "fp16":
            raise SetupError("precision fp16 is for GPUs and NPUs; the cpu takes int8 or fp32")
        self._threads = options.threads or usable_cores()
        self.lanes = options.streams or min(self._threads, MOST_LANES)
        self._core = ov.Core()
        self._cache = options.cache / "openvino"
        # OpenVINO has fast 8-bit convolutions for every x86-64 processor, and few for others.
        gains = platform.machine().lower() in X86
        self._precision = "fp32" if options.precision == "auto" and not gains else options.precision
        self._loads: dict[tuple[str, Path, int], _Load] = {}

    @property
    def description(self) -> str:
        name = self._core.get_property("CPU", "FULL_DEVICE_NAME").strip()
        return f"cpu: {name}, OpenVINO, {self.lanes} lanes on {self._threads} threads"

    def convert(self, models: Sequence[Model]) -> list[Model]:
        """Only the OCR models have pictures to calibrate on. Others run as they are."""
        return [
            converted(model, self._precision, self._cache, self._threads)
            if model.name in get_args(Role)
            else model
            for model in map(onnx_only, models)
        ]

    def open_lane(self, model: Model, number: int) -> "_Lane":
        loads = self.lanes
        if model.name == "detector":
            loads = min(loads, math.ceil(self._threads / LANE_REACH), MOST_DETECTORS)
        reach = 1 if model.name in ("recognizer", "tiny_detector") else LANE_REACH
        threads = max(self._threads // loads, min(self._threads, reach))
        fresh = _Load(partial(self._compile, model, threads))
        load = self._loads.setdefault((model.name, model.path, number % loads), fresh)
        if number == 0:  # a bad model fails the opening, not a batch
            load.request()
        return _Lane(model, load)

    def close(self) -> None:
        self._loads.clear()

    def _compile(self, model: Model, threads: int) -> Any:
        try:
            if model.weights:  # in files of their own, they may be too large to copy
                return compiled(self._core, model.path, threads)
            return precompiled(self._core, model.path, threads, self._cache)
        except (OSError, RuntimeError) as error:
            raise ModelError(f"OpenVINO cannot compile {model.path}: {error}") from error


class _Load:
    """A compiled model, which runs one batch at a time."""

    def __init__(self, compile_model: Callable[[], Any]) -> None:
        self._compile_model = compile_model
        self._request: Any = None
        self._busy = threading.Lock()

    def request(self) -> Any:
        """Compiled on first use: a light load never needs the later lanes."""
        if self._request is None:
            self._request = self._compile_model()
        return self._request

    def infer(self, inputs: Tensors) -> Any:
        with self._busy:
            try:
                request = self.request()
            except ModelError as error:  # this late, the host has run short, and may recover
                raise DeviceError(str(error)) from error
            return request.infer(inputs, share_inputs=True).to_tuple()

    def close(self) -> None:
        self._request = None


class _Lane:
    def __init__(self, model: Model, load: _Load) -> None:
        self.signature = model.signature
        self._outputs = model.outputs
        self._load = load

    def new_slot(self) -> HostSlot:
        return HostSlot(self.signature, self._infer)

    def close(self) -> None:
        self._load.close()

    def _infer(self, inputs: Tensors) -> Tensors:
        return dict(zip(self._outputs, self._load.infer(inputs), strict=True))
