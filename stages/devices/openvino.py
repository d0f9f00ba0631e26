"""OpenVINO on the CPU.

One dynamic-shape compile serves all of a model's gears, and builds a gear's kernels when it is
first used. That runs as fast as a static compile for each gear, in a fraction of the memory.
"""

import os
import threading
from pathlib import Path
from typing import Any

import numpy as np

from stages.devices.cores import usable_cores
from stages.errors import ModelError
from stages.models.model import Model
from stages.shapes.gears import CHANNELS, Gear
from stages.shapes.tensors import Shapes, view

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # read on import
import openvino as ov

# Each stream keeps its own activations, so past this count more cores widen the streams instead.
MOST_STREAMS = 8


class OpenVinoDevice:
    pixel_type = "uint8"

    def __init__(self, streams: int | None, threads: int | None, cache: Path) -> None:
        self._threads = threads or usable_cores()
        self.lanes = streams or min(self._threads, MOST_STREAMS)
        self._core = ov.Core()
        self._cache = cache
        self._compiled: dict[Path, Any] = {}
        self._compiling: dict[Path, threading.Lock] = {}

    @property
    def description(self) -> str:
        name = self._core.get_property("CPU", "FULL_DEVICE_NAME").strip()
        return f"cpu: {name}, OpenVINO, {self.lanes} streams on {self._threads} threads"

    def open_lane(self, model: Model) -> "_Lane":
        with self._compiling.setdefault(model.path, threading.Lock()):
            if model.path not in self._compiled:
                self._compiled[model.path] = self._compile(model)
        return _Lane(model, self._compiled[model.path].create_infer_request())

    def close(self) -> None:
        self._compiled.clear()

    def _compile(self, model: Model) -> Any:
        options = {
            "CACHE_DIR": str(self._cache),
            "NUM_STREAMS": self.lanes,
            "INFERENCE_NUM_THREADS": self._threads,
            "INFERENCE_PRECISION_HINT": "f32",  # some processors would default to 16 bits
            "ENABLE_CPU_PINNING": False,  # two models and the host stages share the cores
            "ENABLE_HYPER_THREADING": True,
        }
        try:
            return self._core.compile_model(str(model.path), "CPU", options)
        except RuntimeError as error:
            raise ModelError(f"OpenVINO cannot compile {model.path}: {error}") from error


class _Lane:
    def __init__(self, model: Model, request: Any) -> None:
        self.model = model
        self.request = request

    def new_slot(self) -> "_Slot":
        return _Slot(self)

    def close(self) -> None:
        self.request = None


class _Slot:
    def __init__(self, lane: _Lane) -> None:
        self._lane = lane
        self._gear = lane.model.gears.largest
        self._shapes: dict[str, tuple[int, ...]] = {}
        self.input = np.empty(self._gear.pixels * CHANNELS, np.uint8)
        self.outputs = {
            name: np.empty(spec.capacity, spec.dtype) for name, spec in lane.model.outputs.items()
        }

    def bind(self, gear: Gear) -> None:
        self._gear = gear

    def run(self) -> None:
        pixels = view(self.input, self._gear.dims)
        results = self._lane.request.infer(pixels, share_inputs=True, share_outputs=True)
        for name, buffer in self.outputs.items():
            # The lane's next run overwrites `results`.
            self._shapes[name] = results[name].shape
            view(buffer, self._shapes[name])[...] = results[name]

    def reported_shapes(self) -> Shapes:
        return self._shapes
