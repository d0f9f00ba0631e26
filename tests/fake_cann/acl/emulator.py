"""Steers and questions the emulator from inside the process. Real pyACL has no such module."""

from dataclasses import asdict, replace

from ._core import checks, faults
from ._core.machine import machine
from ._core.stream import Stream, gates


def reset() -> None:
    """Back to a process that has never called `acl`. Queued work is dropped."""
    machine.reset()


def configure(**settings: object) -> None:
    """Overrides FAKE_CANN_* variables, by their lower-case names, from now until `reset`."""
    machine.settings = replace(machine.settings, **settings)
    machine.overrides.update(settings)


def inject(rules: str) -> None:
    """Adds faults, written as in FAKE_CANN_FAULTS and counted from now."""
    machine.faults.injected += faults.parse(rules)


def streams() -> list[int]:
    """The handles of the streams that exist, oldest first."""
    return list(machine.handles_of(Stream))


def hold(stream: int | None = None) -> None:
    """Stops a stream before its next task; by default all of them, later ones included."""
    gates.hold(None if stream is None else machine.handles[stream])


def release(stream: int | None = None) -> None:
    """Lets a held or hung stream go on; by default all of them."""
    gates.release(None if stream is None else machine.handles[stream])


def wait_until_stopped(count: int = 1, timeout: float = 30) -> bool:
    """Blocks until `count` streams stand at a gate or hang. False if time ran out."""
    return gates.wait_until_stopped(count, timeout)


def violations() -> list[checks.Violation]:
    """Every misuse so far, whether it was refused or reproduced."""
    return list(checks.violations)


def leaks() -> list[str]:
    """What was left at each `finalize`, and what is held now."""
    return machine.leaks()


def statistics(device: int = 0) -> dict:
    """One device's counters and times, as in the report."""
    return asdict(machine.statistics[device])
