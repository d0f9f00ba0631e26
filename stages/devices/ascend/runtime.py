"""The `acl` module, with every return code checked, and the rules that hold for a whole process.

Arguments are positional built-in values throughout, as nothing else is documented to work.
"""

import atexit
import importlib
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from operator import attrgetter
from typing import Any

from stages.devices.ascend.codes import REPEAT_FINALIZE, REPEAT_INITIALIZE, AclError
from stages.errors import SetupError

DTYPES = {
    "float32": 0, "float16": 1, "int8": 2, "int32": 3, "uint8": 4, "int16": 6, "uint16": 7,
    "uint32": 8, "int64": 9, "uint64": 10, "float64": 11, "bool": 12,
}  # fmt: skip
DTYPE_NAMES = {code: name for name, code in DTYPES.items()}
BAD_ALLOC = 200000

log = logging.getLogger("streamocr")


def raw(name: str, *arguments: object) -> Any:
    """A call that has no return code."""
    return _function(name)(*arguments)


def call(name: str, *arguments: object, harmless: int = 0) -> Any:
    """Gives the value that comes before the return code, if there is one."""
    returned = raw(name, *arguments)
    *values, code = returned if isinstance(returned, tuple) else (None, returned)
    if code not in (0, harmless):
        raise AclError(f"acl.{name}", code, raw("get_recent_err_msg"))
    return values[0]


def create(name: str, *arguments: object) -> int:
    """A call that gives a bare handle, or 0 if it fails."""
    handle: int = raw(name, *arguments)
    if not handle:
        raise AclError(f"acl.{name}", BAD_ALLOC, raw("get_recent_err_msg"))
    return handle


def release(name: str, *arguments: object) -> None:
    """A step of teardown, whose failure must not keep the later steps from running."""
    try:
        call(name, *arguments)
    except AclError as error:
        log.warning("%s", error)


def start() -> None:
    """Older releases cannot start twice, so the runtime lasts until the process ends."""
    if (code := raw("init")) == 0:
        atexit.unregister(_finalize)
        atexit.register(_finalize)
    elif code != REPEAT_INITIALIZE:  # ours, or that of a host program that will finalize it
        raise AclError("acl.init", code, raw("get_recent_err_msg"))


def abandon() -> None:
    """A stream has hung, and `finalize` would wait for it."""
    atexit.unregister(_finalize)


def card_count() -> int:
    try:
        start()
        return int(call("rt.get_device_count"))
    except (SetupError, AclError, AttributeError) as error:  # the last: some other `acl` package
        log.debug("no Ascend NPU: %s", error)
        return 0


def _finalize() -> None:
    call("finalize", harmless=REPEAT_FINALIZE)


@cache
def _function(name: str) -> Any:
    try:
        return attrgetter(name)(importlib.import_module("acl"))
    except ImportError as error:
        raise SetupError(
            f"Ascend needs pyACL, which comes with Huawei's CANN toolkit ({error}).\n"
            "Install CANN, and source its set_env.sh so that Python finds `acl`."
        ) from error


class _Copies:
    """No process may be started while an asynchronous copy is pending on any stream."""

    def __init__(self) -> None:
        self._door = threading.Lock()
        self._changed = threading.Condition()
        self._pending = 0

    @contextmanager
    def pending(self) -> Iterator[None]:
        with self._door, self._changed:
            self._pending += 1
        try:
            yield
        finally:
            with self._changed:
                self._pending -= 1
                self._changed.notify()

    @contextmanager
    def held_back(self) -> Iterator[None]:
        with self._door:
            with self._changed:
                self._changed.wait_for(lambda: not self._pending)
            yield


copies = _Copies()
