"""A device with its one compute unit, and the contexts on it."""

import threading
import time
from dataclasses import dataclass

from . import codes
from .checks import AclError
from .stream import Stream


@dataclass
class Statistics:
    executions: int = 0  # of models and of operators
    copies: int = 0
    loads: int = 0
    faults: int = 0
    busy_seconds: float = 0.0
    first_start: float | None = None  # by time.monotonic()
    last_end: float | None = None


class Device:
    def __init__(self, number: int, statistics: Statistics) -> None:
        self.number = number
        self.statistics = statistics
        self.times_set = 0
        self.opened_by_context = False
        self.default_context: Context | None = None
        self.contexts: list[Context] = []
        self.lost_to: AclError | None = None
        self.compute_unit = threading.Lock()
        self._free_at = 0.0

    def streams(self) -> list[Stream]:
        return [stream for context in list(self.contexts) for stream in list(context.streams)]

    def book(self, ready: float, seconds: float, computed: bool) -> float:
        """Books the compute unit, whose lock the caller holds, and gives the end of the booking."""
        start = max(ready, self._free_at)
        end = max(start + seconds, time.monotonic()) if computed else start + seconds
        self._free_at = self.statistics.last_end = end
        self.statistics.executions += 1
        self.statistics.busy_seconds += end - start
        if self.statistics.first_start is None:
            self.statistics.first_start = start
        return end


class Context:
    noun = "context"

    def __init__(self, device: Device) -> None:
        self.device = device
        self.streams: list[Stream] = []
        self.default_stream = Stream(self)
        self.stops_on_failure = False
        self.stopped_by: AclError | None = None
        self.last_fault: AclError | None = None
        self.destroyed = False
        device.contexts.append(self)

    def note_fault(self, error: AclError) -> None:
        self.device.statistics.faults += 1
        self.last_fault = error
        if self.stops_on_failure:
            self.stopped_by = error
        if error.code in codes.FATAL_FOR_THE_DEVICE:
            self.device.lost_to = error

    def destroy(self) -> None:
        self.destroyed = True
        self.device.contexts.remove(self)
        for stream in list(self.streams):
            stream.abandon()
