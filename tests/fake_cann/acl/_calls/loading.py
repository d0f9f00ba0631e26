"""Loading and unloading models."""

import time
from pathlib import Path

from .._core import codes, om
from .._core.checks import AclError, Check, flag, refusal
from .._core.machine import machine
from .._core.model import Model
from .._core.stream import sleep_holding_gil
from .entry import call
from .pointers import span_at


@call(0)
def load_from_file(path: str):
    machine.context()
    try:
        return _load(Path(path).read_bytes())
    except OSError as error:
        raise AclError(codes.GE_EXEC_MODEL_PATH_INVALID, str(error)) from error


@call(0)
def load_from_mem(pointer: int, size: int):
    machine.context()
    return _load(span_at(pointer, size).view().tobytes())


@call()
def unload(model_id: int):
    model = model_in_context(model_id)
    if model.last_run and not model.last_run.confirmed:
        flag(Check.DESTROYED_IN_USE, f"model {model_id} was unloaded with work queued")
    if model.own_stream:
        model.own_stream.close()
    del machine.models[model_id]


def loaded_model(model_id: int) -> Model:
    model = machine.models.get(model_id)
    if model is None:
        raise refusal(Check.BAD_HANDLE, codes.INVALID_MODEL_ID, f"model {model_id} is not loaded")
    return model


def model_in_context(model_id: int) -> Model:
    context, model = machine.context(), loaded_model(model_id)
    if model.context is not context:
        message = f"model {model_id} was loaded in another context"
        raise refusal(Check.WRONG_CONTEXT, codes.RT_MODEL_CONTEXT, message)
    return model


def _load(data: bytes) -> int:
    context, started = machine.context(), time.monotonic()
    header, graph = om.unpack(data, machine.settings)
    if header["mode"] == "operator":
        raise AclError(codes.GE_LOAD_MODEL, "a single operator is loaded by op.set_model_dir")
    model = Model(next(machine.model_ids), header, graph, context)
    if model.size > machine.free_bytes(context.device):
        raise AclError(codes.GE_MEMORY_ALLOCATION, "the device has no room for the model")
    if machine.settings.compute:
        try:
            model.open_session()
        except Exception as error:  # ONNX Runtime's errors share no base
            raise AclError(codes.GE_LOAD_MODEL, str(error)) from error
    if machine.settings.hold_gil:
        sleep_holding_gil(time.monotonic() - started)
    context.device.statistics.loads += 1
    machine.models[model.number] = model
    return model.number
