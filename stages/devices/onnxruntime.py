"""ONNX Runtime: NVIDIA cards, or any other provider by name.

Each lane is a session with a device stream of its own. A provider that fails is an error, where
ONNX Runtime itself would move to the CPU and carry on.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from streamocr.stages.devices.cores import usable_cores
from streamocr.stages.devices.cuda import check_driver
from streamocr.stages.devices.host import HostSlot, onnx_only
from streamocr.stages.devices.protocol import DeviceOptions
from streamocr.stages.errors import DeviceLostError, ModelError, SetupError
from streamocr.stages.models.cache import cached, fingerprint
from streamocr.stages.models.model import AVERAGES, Model
from streamocr.stages.shapes.gears import Gears
from streamocr.stages.shapes.tensors import Tensors

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
LANES_A_CARD = 2
CUDA_OPTIONS = {
    "use_ep_level_unified_stream": "1",  # a session's copies and kernels all on its own stream
    "cudnn_conv_algo_search": "HEURISTIC",  # the default times every algorithm for each new gear
    "arena_extend_strategy": "kSameAsRequested",
}
# After one of these, CUDA refuses all further work in the process.
STICKY_FAILURES = tuple(
    f"CUDA failure {code}:" for code in (214, 700, 702, 710, 714, 715, 716, 719)
)


class OnnxRuntimeDevice:
    pixel_type = "uint8"

    def __init__(self, provider: str, cards: Sequence[int], options: DeviceOptions) -> None:
        self._runtime = _runtime_with(provider)
        self._provider, self._cards, self._options = provider, cards, options
        self.accelerated = provider != CPU
        self.lanes = (options.streams or LANES_A_CARD) * len(cards)

    @property
    def description(self) -> str:
        cards = ",".join(map(str, self._cards))
        name = f"cuda:{cards}" if self._provider == CUDA else f"onnxruntime: {self._provider}"
        return f"{name}, ONNX Runtime {self._runtime.__version__}, {self.lanes} lanes"

    def convert(self, models: Sequence[Model]) -> list[Model]:
        return [self._halved(m) if self._wants_fp16(m) else m for m in map(onnx_only, models)]

    def open_lane(self, model: Model, number: int) -> "_Lane":
        card = self._cards[number % len(self._cards)]
        own = CUDA_OPTIONS | {"device_id": str(card)} if self._provider == CUDA else {}
        providers = [(self._provider, own | dict(self._options.provider_options))]
        try:
            session = self._runtime.InferenceSession(
                model.path, self._session_options(), providers, enable_fallback=False
            )
        except Exception as error:  # its exceptions share no base
            raise ModelError(f"{self._provider} cannot load {model.path}: {error}") from error
        if self._provider not in session.get_providers():
            raise SetupError(f"{self._provider} did not start; its libraries or driver are missing")
        return _Lane(model, session, ("cuda", card) if self._provider == CUDA else ("cpu", 0))

    def close(self) -> None:
        pass

    def _session_options(self) -> Any:
        options = self._runtime.SessionOptions()
        cores = self._options.threads or usable_cores()
        options.intra_op_num_threads = 1 if self._provider == CUDA else max(cores // self.lanes, 1)
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_cpu_mem_arena = False  # it would keep the largest gear's memory on each lane
        options.log_severity_level = 4  # errors also arrive as exceptions
        return options

    def _wants_fp16(self, model: Model) -> bool:
        """Unasked, only for the OCR models, which are known to bear it."""
        if self._options.precision == "auto":
            return self._provider == CUDA and isinstance(model.gears, Gears)
        return self._options.precision == "fp16" and not model.operator

    def _halved(self, model: Model) -> Model:
        key = fingerprint((self._runtime.__version__, AVERAGES), model.path, *model.weights)
        path = self._options.cache / "graphs" / f"{model.name}-{key}-fp16.onnx"
        cached([path], lambda: [_in_fp16(model.path)])
        return replace(model, path=path)


class _Lane:
    def __init__(self, model: Model, session: Any, place: tuple[str, int]) -> None:
        self.signature = model.signature
        self._outputs, self._session, self._place = model.outputs, session, place

    def new_slot(self) -> HostSlot:
        return HostSlot(self.signature, self._infer)

    def close(self) -> None:
        self._session = None

    def _infer(self, inputs: Tensors) -> Tensors:
        try:
            binding = self._session.io_binding()
            for name, tensor in inputs.items():
                binding.bind_cpu_input(name, tensor)
            for name in self._outputs:
                binding.bind_output(name, *self._place)
            self._session.run_with_iobinding(binding)
            return dict(zip(self._outputs, binding.copy_outputs_to_cpu(), strict=True))
        except Exception as error:
            if any(failure in str(error) for failure in STICKY_FAILURES):
                raise DeviceLostError(f"cuda:{self._place[1]} is lost: {error}") from error
            raise


def _in_fp16(path: Path) -> bytes:
    from onnxruntime.transformers.float16 import DEFAULT_OP_BLOCK_LIST, convert_float_to_float16

    from streamocr.stages.models.graph import load  # onnx is slow to import

    kept = [*DEFAULT_OP_BLOCK_LIST, *AVERAGES]
    halved = convert_float_to_float16(load(path), keep_io_types=True, op_block_list=kept)
    return bytes(halved.SerializeToString())


def _runtime_with(provider: str) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import
    extra = "cuda" if provider == CUDA else "onnxruntime"
    try:
        import onnxruntime
    except ImportError as error:
        raise SetupError(f"ONNX Runtime is missing; install streamocr's `{extra}` extra") from error
    if provider not in (available := onnxruntime.get_available_providers()):
        advice = "; replace it with streamocr's `cuda` extra" * (provider == CUDA)
        raise SetupError(f"this ONNX Runtime has {', '.join(available)}, not {provider}{advice}")
    if provider == CUDA:
        check_driver(getattr(onnxruntime, "cuda_version", ""))
        onnxruntime.set_default_logger_severity(3)  # it warns of nothing for each session
        onnxruntime.preload_dlls()  # finds CUDA and cuDNN in their Python packages
    return onnxruntime
