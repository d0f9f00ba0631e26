"""OpenVINO on the CPU.

On each lane, one dynamic-shape compile serves all of a model's gears, and builds a gear's kernels
when it is first used. That is about as fast as a static compile for each gear, in far less memory.
"""

import os
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from stages.devices.cores import usable_cores
from stages.devices.host import HostSlot, onnx_only
from stages.devices.protocol import DeviceOptions
from stages.errors import ModelError
from stages.models.model import Model
from stages.shapes.tensors import Tensors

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
    accelerated = False

    def __init__(self, options: DeviceOptions) -> None:
        self._threads = options.threads or usable_cores()
        self.lanes = options.streams or min(self._threads, MOST_LANES)
        self._core = ov.Core()
        self._cache = options.cache / "openvino"

    @property
    def description(self) -> str:
        name = self._core.get_property("CPU", "FULL_DEVICE_NAME").strip()
        return f"cpu: {name}, OpenVINO, {self.lanes} streams on {self._threads} threads"

    def convert(self, models: Sequence[Model]) -> list[Model]:
        return list(map(onnx_only, models))

    def open_lane(self, model: Model, number: int) -> "_Lane":
        lane = _Lane(model, partial(self._compile, model))
        if number == 0:  # so that a bad model fails the start, not an input
            lane.request()
        return lane

    def close(self) -> None:
        pass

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
        self.signature = model.signature
        self._outputs = model.outputs
        self._compile_model = compile_model
        self._request: Any = None

    def request(self) -> Any:
        """Compiled on first use: a light load never needs the later lanes."""
        if self._request is None:
            self._request = self._compile_model().create_infer_request()
        return self._request

    def new_slot(self) -> HostSlot:
        return HostSlot(self.signature, self._infer)

    def close(self) -> None:
        self._request = None

    def _infer(self, inputs: Tensors) -> Tensors:
        results = self.request().infer(inputs, share_inputs=True)
        return dict(zip(self._outputs, results.to_tuple(), strict=True))
