"""The one emulated machine of this process: its settings, devices, memory and handles."""

import itertools
import os
import sys
import threading
from collections import Counter, defaultdict
from typing import Any, TypeVar

from . import checks, codes, faults
from .checks import Check, refusal
from .chips import chip_named
from .device import Context, Device, Statistics
from .memory import Memory
from .settings import Settings
from .stream import Stream, gates

T = TypeVar("T")


class PerThread(threading.local):
    context: Context | None = None
    message: str | None = None
    in_callback = False


class Machine:
    def __init__(self) -> None:
        self.devices: list[Device] = []
        self.lock = threading.RLock()  # for the rare calls that change what exists
        self._handle_numbers = itertools.count(0x5500_0000_0000, 0x40)  # never reused
        self.reset()

    def reset(self) -> None:
        self._clear()
        self.overrides: dict[str, object] = {}
        self.settings = Settings()
        self.faults = faults.Faults()
        self.memory = Memory()
        self.statistics: dict[int, Statistics] = defaultdict(Statistics)
        self.thread = PerThread()
        self.model_ids = itertools.count(1)
        self.ever_initialized = self.forked = False
        self._leaked: list[str] = []
        checks.violations.clear()
        gates.release(None)

    def current_settings(self) -> Settings:
        """For the calls that are allowed before `init`."""
        return self.settings if self.initialized else Settings.from_environment(**self.overrides)

    def initialize(self) -> None:
        self.settings = self.current_settings()
        self.chip = chip_named(self.settings.soc)
        self.faults.from_settings = faults.parse(self.settings.faults)
        if fault := self.faults.draw("init", None):
            raise checks.AclError(fault.code, "injected fault in init")
        self.devices = [Device(n, self.statistics[n]) for n in range(self._visible_devices())]
        self.initialized = self.ever_initialized = True

    def finalize(self) -> None:
        left = self.held()
        if left:
            print(f"fake_cann: leaked: {', '.join(left)}", file=sys.stderr)
        self._leaked += left
        for block in self.memory.live():
            self.memory.free(block)
        self._clear()

    def leaks(self) -> list[str]:
        return self._leaked + self.held()

    def held(self) -> list[str]:
        things = [*self.handles.values(), *self.models.values()]
        nouns = [thing.noun for thing in things if not getattr(thing, "borrowed", False)]
        nouns += [f"{block.kind} memory of {block.size} bytes" for block in self.memory.live()]
        nouns += [f"set_device({d.number})" for d in self.devices for _ in range(d.times_set)]
        return [f"{count} x {noun}" for noun, count in Counter(nouns).items()]

    def add(self, thing: object) -> int:
        handle = next(self._handle_numbers)
        self.handles[handle] = thing
        return handle

    def get(self, handle: int, kind: type[T], code: int = codes.INVALID_PARAM) -> T:
        thing = self.handles.get(handle)
        if type(thing) is not kind:
            raise refusal(Check.BAD_HANDLE, code, f"{handle!r} is no live {kind.noun}")
        return thing

    def handles_of(self, kind: type[T]) -> dict[int, T]:
        return {key: thing for key, thing in self.handles.copy().items() if type(thing) is kind}

    def context(self) -> Context:
        context = self.thread.context
        if context is None or context.destroyed:
            message = f"thread {threading.current_thread().name} has no context"
            raise refusal(Check.NO_CONTEXT, codes.RT_CONTEXT_NULL, message)
        return context

    def stream(self, handle: int) -> Stream:
        context = self.context()
        if handle == 0:
            return context.default_stream
        stream = self.get(handle, Stream, codes.RT_PARAM_INVALID)
        if stream.context is not context:
            message = "the stream belongs to another context"
            raise refusal(Check.WRONG_CONTEXT, codes.RT_STREAM_CONTEXT, message)
        return stream

    def free_bytes(self, device: Device) -> int:
        blocks = [block for block in self.memory.live() if block.device == device.number]
        models = [model for model in list(self.models.values()) if model.context.device is device]
        return (self.settings.memory_mb << 20) - sum(each.size for each in blocks + models)

    def _visible_devices(self) -> int:
        visible = os.environ.get("ASCEND_RT_VISIBLE_DEVICES")
        if visible is None:
            return self.settings.devices
        return len({*visible.split(",")} & {*map(str, range(self.settings.devices))})

    def _clear(self) -> None:
        for device in self.devices:
            for context in list(device.contexts):
                context.destroy()
        self.initialized = self.callbacks_used = False
        self.devices = []
        self.handles: dict[int, Any] = {}
        self.models: dict[int, Any] = {}
        self.operator_models: list[Any] | None = None
        self.mailboxes: dict[int, Any] = {}  # callbacks due, by subscribed thread
        self.lent: dict[int, Any] = {}  # Python objects whose address was handed out


machine = Machine()
