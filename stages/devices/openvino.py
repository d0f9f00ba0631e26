"""OpenVINO on the CPU.

On each lane, one dynamic-shape compile serves all of a model's gears, and builds a gear's kernels
when it is first used. That is about as fast as a static compile for each gear, in far less memory.
"""

import os
import threading
from collections.abc import Callable
from functools import partial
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

# Each lane keeps its own activations, so past this count more cores widen the lanes instead.
MOST_LANES = 8
# A lane borrows idle cores up to this count, which speeds up a lone picture or video.
LANE_REACH = 4

# OpenVINO swaps the process's locale while it compiles; two at once leave the wrong one behind.
_one_compile_at_a_time = threading.Lock()


class OpenVinoDevice:
    pixel_type = "uint8"

    def __init__(self, streams: int | None, threads: int | None, cache: Path) -> None:
        self._threads = threads or usable_cores()
        self.lanes = streams or min(self._threads, MOST_LANES)
        self._core = ov.Core()
        self._cache = cache
        self._checked: set[Path] = set()

    @property
    def description(self) -> str:
        name = self._core.get_property("CPU", "FULL_DEVICE_NAME").strip()
        return f"cpu: {name}, OpenVINO, {self.lanes} streams on {self._threads} threads"

    def open_lane(self, model: Model) -> "_Lane":
        lane = _Lane(model, partial(self._compile, model))
        if model.path not in self._checked:  # so that a bad model fails the start, not an input
            self._checked.add(model.path)
            lane.request()
        return lane

    def close(self) -> None:
        self._checked.clear()

    def _compile(self, model: Model) -> Any:
        threads = max(self._threads // self.lanes, min(self._threads, LANE_REACH))
        options = {
            "CACHE_DIR": str(self._cache),
            "NUM_STREAMS": 1,
            "INFERENCE_NUM_THREADS": threads,
            "INFERENCE_PRECISION_HINT": "f32",  # some processors would default to 16 bits
            "ENABLE_CPU_PINNING": False,  # the lanes and the host stages share the cores
            "ENABLE_HYPER_THREADING": True,
        }
        try:
            with _one_compile_at_a_time:
                return self._core.compile_model(str(model.path), "CPU", options)
        except RuntimeError as error:
            raise ModelError(f"OpenVINO cannot compile {model.path}: {error}") from error


class _Lane:
    def __init__(self, model: Model, compile_model: Callable[[], Any]) -> None:
        self.model = model
        self._compile_model = compile_model
        self._request: Any = None

    def request(self) -> Any:
        """Compiled on first use: a light load never needs the later lanes."""
        if self._request is None:
            self._request = self._compile_model().create_infer_request()
        return self._request

    def new_slot(self) -> "_Slot":
        return _Slot(self)

    def close(self) -> None:
        self._request = None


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
        results = self._lane.request().infer(pixels, share_inputs=True, share_outputs=True)
        for name, buffer in self.outputs.items():
            # The lane's next run overwrites `results`.
            self._shapes[name] = results[name].shape
            view(buffer, self._shapes[name])[...] = results[name]

    def reported_shapes(self) -> Shapes:
        return self._shapes
