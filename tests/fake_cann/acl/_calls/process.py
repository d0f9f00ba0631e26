"""Starting and ending pyACL."""

import json
from pathlib import Path

from .._core import codes, hooks
from .._core.checks import AclError, Check, flag
from .._core.machine import machine
from .entry import call


@call(needs_init=False)
def init(config_path: str = ""):
    with machine.lock:
        if machine.initialized:
            raise AclError(codes.REPEAT_INITIALIZE, "already initialized")
        try:
            json.loads((config_path and Path(config_path).read_text().strip()) or "{}")
        except (OSError, ValueError) as error:
            raise AclError(codes.INVALID_FILE, f"bad configuration: {error}") from error
        hooks.watch_forks()
        machine.initialize()


@call(needs_init=False)
def finalize():
    with machine.lock:
        if not machine.initialized:
            raise AclError(codes.REPEAT_FINALIZE, "not initialized")
        if any(device.contexts for device in machine.devices):
            flag(Check.TEARDOWN_ORDER, "finalize before destroy_context and reset_device")
        machine.finalize()


@call(bare=None, needs_init=False)
def get_soc_name():
    settings = machine.current_settings()
    return settings.soc if settings.devices else None


@call(bare=None, needs_init=False)
def get_recent_err_msg():
    message, machine.thread.message = machine.thread.message, None
    return message
