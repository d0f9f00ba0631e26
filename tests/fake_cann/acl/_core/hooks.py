"""Watches the process itself: forks and spawns while it runs, and the report when it exits."""

import _posixsubprocess
import atexit
import functools
import json
import os
import sys
from dataclasses import asdict
from pathlib import Path

from . import checks
from .checks import Check, flag
from .machine import machine

SPAWNING_EVENTS = frozenset({"subprocess.Popen", "os.system", "os.posix_spawn"})


@functools.cache
def watch_forks() -> None:
    os.register_at_fork(before=_check_no_copy_is_pending, after_in_child=_mark_child)
    sys.addaudithook(_audit)
    # multiprocessing's spawn method calls this directly, and raises no audit event.
    fork_exec = _posixsubprocess.fork_exec

    def checked_fork_exec(*arguments: object) -> int:
        _check_no_copy_is_pending()
        return fork_exec(*arguments)

    _posixsubprocess.fork_exec = checked_fork_exec


def _audit(event: str, arguments: tuple) -> None:
    if event in SPAWNING_EVENTS:
        _check_no_copy_is_pending()


def _check_no_copy_is_pending() -> None:
    streams = [stream for device in machine.devices for stream in device.streams()]
    if any(stream.last_copy > stream.confirmed for stream in streams):
        flag(Check.FORK_DURING_COPY, "a process was started while an async copy was under way")


def _mark_child() -> None:
    machine.forked = machine.ever_initialized


@atexit.register  # at import, so that it runs after the program's own handlers
def _report() -> None:
    if machine.forked or not machine.ever_initialized:
        return
    if machine.initialized:
        held = ", ".join(machine.held()) or "nothing else"
        print(f"fake_cann: exit without acl.finalize(); leaked: {held}", file=sys.stderr)
    if machine.settings.report:
        report = {
            "violations": [violation._asdict() for violation in checks.violations],
            "leaks": machine.leaks(),
            "finalized": not machine.initialized,
            "devices": [asdict(machine.statistics[n]) for n in sorted(machine.statistics)],
        }
        path = Path(machine.settings.report.replace("{pid}", str(os.getpid())))
        path.write_text(json.dumps(report, indent=2))
