"""The `acl` module, with every return code checked, and the rules that hold for a whole process.

Arguments are positional built-in values throughout, as nothing else is documented to work.
"""

import atexit
import importlib
import logging
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from typing import Any

from streamocr.stages.devices.ascend.codes import REPEAT_FINALIZE, REPEAT_INITIALIZE, AclError
from streamocr.stages.errors import SetupError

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


def release(name: str, *arguments: object, harmless: int = 0) -> None:
    """A step of teardown, whose failure must not keep the later steps from running."""
    try:
        call(name, *arguments, harmless=harmless)
    except AclError as error:
        log.warning("%s", error)


def card_count() -> int:
    try:
        process.start()
        return int(call("rt.get_device_count"))
    except (SetupError, AclError, AttributeError) as error:  # the last: some other `acl` package
        log.debug("no Ascend NPU: %s", error)
        return 0


def _function(name: str) -> Any:
    try:
        return attrgetter(name)(importlib.import_module("acl"))
    except ImportError as error:
        raise SetupError(
            f"Ascend needs pyACL, which comes with Huawei's CANN toolkit ({error}).\n"
            "Install CANN, and source its set_env.sh so that Python finds `acl`."
        ) from error


class _Process:
    """Older releases cannot start twice, so the runtime lasts until the process ends."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._is_ours = False  # or else a host program started it, and will finalize it
        self._streams = 0
        self._operators: set[Path] = set()

    def start(self) -> None:
        with self._lock:
            if (code := raw("init")) == 0:
                self._is_ours, self._streams, self._operators = True, 0, set()
                atexit.unregister(self._finalize)
                atexit.register(self._finalize)
            elif code != REPEAT_INITIALIZE:
                raise AclError("acl.init", code, raw("get_recent_err_msg"))

    def abandon(self) -> None:
        """A stream has hung, and `finalize` would wait for it."""
        atexit.unregister(self._finalize)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        with self._lock:
            self._streams += 1
        try:
            yield
        finally:
            with self._lock:
                self._streams -= 1

    def load_operators(self, folder: Path, needed: Collection[Path]) -> None:
        """The runtime reads one folder, once. For a new operator it has to start again."""
        with self._lock:
            if self._operators.issuperset(needed):
                return
            if self._operators and self._is_ours and not self._streams:
                self._finalize()
                self.start()
            present = set(folder.rglob("*.om"))
            try:
                call("op.set_model_dir", str(folder))
            except AclError as error:
                advice = "a process loads its operators once, so run `streamocr prepare` first"
                raise SetupError(f"{error}; {advice}") from error
            self._operators = present

    def _finalize(self) -> None:
        release("finalize", harmless=REPEAT_FINALIZE)


process = _Process()
