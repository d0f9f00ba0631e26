"""A context, its one stream and its own load of a model, and what follows when they fail."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

from stages.devices.ascend import runtime
from stages.devices.ascend.codes import FAULTS, AclError
from stages.devices.ascend.runtime import call, release
from stages.errors import DeviceLostError

T = TypeVar("T")

COMPLETE = 0
SHORTEST_POLL = 0.0005  # seconds

log = logging.getLogger("streamocr")


class Stream:
    """Made, used and closed by one thread, which its context is bound to.

    It has one request queued at a time. A fault, which is reported once and names no request,
    therefore belongs to that one, and different gears are never queued together.
    """

    def __init__(self, card: int, model: Path | None, timeout: float) -> None:
        self.handle = self.model_id = 0
        self.memory = ExitStack()
        """Frees the lane's buffers and datasets. They outlive a rebuilt context."""
        self._card, self._model, self._timeout = card, model, timeout
        self._context = ExitStack()
        self._lost: DeviceLostError | None = None
        self._hung = False
        self._parts = ExitStack()

    def open(self) -> None:
        call("rt.set_device", self._card)
        self._parts.callback(release, "rt.reset_device", self._card)
        self._parts.enter_context(self._context)
        self._parts.enter_context(self.memory)
        self._build()

    def close(self) -> None:
        if not self._hung:  # or else the device may yet write to whatever is freed
            self._parts.close()

    def attempt(self, work: Callable[[], T]) -> T:
        """After a fault, rebuilds the context and tries once more."""
        try:
            return self._guarded(work)
        except AclError as error:
            if error.is_refusal:
                raise
            log.warning("ascend:%d: %s; trying again on a new stream", self._card, error)
        return self._guarded(work)

    @contextmanager
    def queueing(self) -> Iterator[int]:
        """Whatever was queued has ended cleanly when the block does, or else the block raises."""
        with runtime.copies.pending():
            try:
                yield self.handle
            finally:
                self._synchronize()

    def _guarded(self, work: Callable[[], T]) -> T:
        if self._lost:
            raise self._lost
        try:
            return work()
        except AclError as error:
            if error.code in FAULTS:
                self._rebuild()
            elif not error.is_refusal:
                raise self._lose(error) from error
            raise

    def _build(self) -> None:
        context = call("rt.create_context", self._card)
        self._context.callback(release, "rt.destroy_context", context)
        self.handle = call("rt.create_stream")
        self._context.callback(release, "rt.destroy_stream", self.handle)
        if self._model:
            self.model_id = call("mdl.load_from_file", str(self._model))
            self._context.callback(release, "mdl.unload", self.model_id)

    def _rebuild(self) -> None:
        self._context.close()
        try:
            self._build()
        except AclError as error:
            raise self._lose(error) from error

    def _synchronize(self) -> None:
        """Polls, as the wait that has a timeout is not known to release the GIL.

        The card's other lane has work queued by the time that this one wakes.
        """
        began = time.monotonic()
        while call("rt.stream_query", self.handle) != COMPLETE:
            waited = time.monotonic() - began
            if waited > self._timeout:
                self._hung = True
                runtime.abandon()
                raise self._lose(f"a run has not ended after {self._timeout:g} s")
            time.sleep(max(waited / 8, SHORTEST_POLL))
        call("rt.synchronize_stream", self.handle)  # only this tells of a fault

    def _lose(self, cause: object) -> DeviceLostError:
        self._lost = DeviceLostError(f"ascend:{self._card} is lost: {cause}")
        return self._lost
