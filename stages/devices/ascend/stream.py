"""A context, its one stream and its own load of a model, and what follows when they fail."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, TypeVar, cast

from streamocr.stages.devices.ascend import runtime
from streamocr.stages.devices.ascend.codes import FAULTS, UNFINISHED, AclError
from streamocr.stages.devices.ascend.runtime import call, release
from streamocr.stages.devices.processes import copies_pending
from streamocr.stages.errors import DeviceLostError

T = TypeVar("T")

RUNS_A_LOAD = 5  # loading a model may take so many times the timeout

log = logging.getLogger("streamocr")


class Stream:
    """Opened, used and closed by the lane's thread.

    It has one request queued at a time. A fault, which is reported once and names no request,
    therefore belongs to that one, and different gears are never queued together.
    """

    def __init__(self, card: int, model: Path | None, timeout: float) -> None:
        self.handle = self.model_id = self._context = 0
        self.memory = ExitStack()
        """Frees the lane's buffers and datasets. They outlive a rebuilt context."""
        self._card, self._model, self._timeout = card, model, timeout
        self._built, self._parts = ExitStack(), ExitStack()
        self._driver = _Driver()
        self._lost: DeviceLostError | None = None
        self._hung = False

    def open(self) -> None:
        self._parts.enter_context(runtime.process.in_use())
        call("rt.set_device", self._card)
        self._parts.callback(release, "rt.reset_device", self._card)
        self._parts.enter_context(self._built)
        self._parts.enter_context(self.memory)
        self._build()

    def close(self) -> None:
        self._driver.stop(wait=not self._hung)
        if self._hung:  # the device may yet write to whatever is freed
            return
        if self._context:
            release("rt.set_context", self._context)
        elif self._lost:  # it could not be rebuilt, so the card's default context stands in
            release("rt.set_device", self._card)
            self._built.callback(release, "rt.reset_device", self._card)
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
        try:
            yield self.handle
        finally:
            call("rt.synchronize_stream", self.handle)

    def _guarded(self, work: Callable[[], T]) -> T:
        if self._lost:
            raise self._lost
        try:
            with copies_pending():
                return self._driven(work, self._timeout)
        except AclError as error:
            if error.code in FAULTS:
                self._rebuild()
            elif not error.is_refusal:
                raise self._lose(error, hung=error.code in UNFINISHED) from error
            raise

    def _driven(self, work: Callable[[], T], timeout: float) -> T:
        def in_context() -> T:
            call("rt.set_context", self._context)
            return work()

        try:
            return self._driver.run(in_context, timeout)
        except Empty:
            raise self._lose(f"it has not answered for {timeout:g} s", hung=True) from None

    def _build(self) -> None:
        self._built.close()
        self._context = 0
        self._context = call("rt.create_context", self._card)
        self._built.callback(release, "rt.destroy_context", self._context)
        self.handle = call("rt.create_stream")
        self._built.callback(release, "rt.destroy_stream", self.handle)
        if self._model:
            self.model_id = call("mdl.load_from_file", str(self._model))
            self._built.callback(release, "mdl.unload", self.model_id)

    def _rebuild(self) -> None:
        try:
            self._driven(self._build, RUNS_A_LOAD * self._timeout)
        except AclError as error:
            raise self._lose(error, hung=False) from error

    def _lose(self, cause: object, *, hung: bool) -> DeviceLostError:
        self._lost, self._hung = DeviceLostError(f"ascend:{self._card} is lost: {cause}"), hung
        if hung:
            runtime.process.abandon()
        return self._lost


class _Driver:
    """A thread that can be left behind if the card hangs.

    `execute` has no timeout, and the wait that has one is not known to release the GIL.
    """

    def __init__(self) -> None:
        self._calls = SimpleQueue[Callable[[], Any] | None]()
        self._outcomes = SimpleQueue[tuple[Any, BaseException | None]]()
        self._thread = threading.Thread(target=self._serve, name="ascend-stream", daemon=True)
        self._thread.start()

    def run(self, work: Callable[[], T], timeout: float) -> T:
        """Raises `Empty` after `timeout`, and is of no more use then."""
        self._calls.put(work)
        result, error = self._outcomes.get(timeout=timeout)
        if error:
            raise error
        return cast(T, result)

    def stop(self, *, wait: bool) -> None:
        self._calls.put(None)
        if wait:
            self._thread.join()

    def _serve(self) -> None:
        for work in iter(self._calls.get, None):
            try:
                self._outcomes.put((work(), None))
            except BaseException as error:
                self._outcomes.put((None, error))
