"""Devices and contexts."""

from collections import Counter

from .._core import codes
from .._core.checks import AclError, Check, flag, refusal
from .._core.device import Context, Device
from .._core.machine import machine
from .entry import call, refuse_in_callback, require
from .streams import drain


@call(0)
def get_device_count():
    return len(machine.devices)


@call(0, needs_init=False)
def get_run_mode():
    return machine.current_settings().run_mode


@call(0)
def get_device():
    return machine.context().device.number


@call()
def set_device(device_id: int):
    device = _device(device_id)
    with machine.lock:
        device.default_context = device.default_context or Context(device)
        device.times_set += 1
        machine.thread.context = device.default_context


@call()
def reset_device(device_id: int):
    device = _device(device_id)
    with machine.lock:
        opened = device.times_set or device.opened_by_context
        require(opened, "reset_device without set_device", codes.RT_PARAM_INVALID)
        device.times_set = max(0, device.times_set - 1)
        if device.times_set:
            return
        context, device.default_context = device.default_context, None
        if any(other is not context for other in device.contexts):
            flag(Check.TEARDOWN_ORDER, "reset_device before destroy_context")
    if context:
        context.default_stream.wait(context.default_stream.queued)
        _destroy(context, "reset_device")


@call(0)
def create_context(device_id: int):
    device = _device(device_id)
    device.opened_by_context = True
    machine.thread.context = Context(device)
    return machine.add(machine.thread.context)


@call()
def set_context(context: int):
    machine.thread.context = machine.get(context, Context, codes.RT_CONTEXT_NULL)


@call(0)
def get_context():
    current = machine.thread.context
    if current is None or current.destroyed:
        raise AclError(codes.RT_CONTEXT_NULL, "this thread has no context")  # a fair question
    for handle, context in machine.handles_of(Context).items():
        if context is current:
            return handle
    raise refusal(
        Check.DEFAULT_CONTEXT, codes.RT_PARAM_INVALID, "the default context has no handle"
    )


@call()
def destroy_context(context: int):
    _destroy(machine.get(context, Context, codes.RT_CONTEXT_NULL), "destroy_context")
    del machine.handles[context]


@call()
def synchronize_device():
    refuse_in_callback("synchronize")
    streams = machine.context().device.streams()
    for stream in streams:
        drain(stream)
    synchronous = {model.own_stream for model in list(machine.models.values())}
    for stream in streams:
        if stream not in synchronous:  # those faults belong to whoever called execute
            stream.take_error()


@call(0, 0)
def get_mem_info(attribute: int):
    device = machine.context().device
    if attribute not in (0, 1):
        return 0, 0
    return machine.free_bytes(device), machine.settings.memory_mb << 20


def _device(number: int) -> Device:
    if not machine.devices:
        raise AclError(codes.RT_NO_DEVICE, "there is no device")
    if number not in range(len(machine.devices)):
        raise AclError(codes.RT_INVALID_DEVICEID, f"there is no device {number}")
    return machine.devices[number]


def _destroy(context: Context, by: str) -> None:
    """The context takes its streams, events and models with it."""
    nouns = Counter()
    for table in (machine.handles, machine.models):
        for handle, thing in table.copy().items():
            if getattr(thing, "context", None) is context:
                nouns[table.pop(handle).noun] += 1
    if nouns:
        flag(Check.TEARDOWN_ORDER, f"{by} while it still has {dict(nouns)}")
    context.destroy()
