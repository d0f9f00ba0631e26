"""A context, its one stream and its own load of a model, and what follows when they fail."""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

from stages.devices.ascend import runtime
from stages.devices.ascend.codes import FAULTS, AclError
from stages.devices.ascend.runtime import call, release
from stages.devices.processes import copies_pending
from stages.errors import DeviceLostError

T = TypeVar("T")

log = logging.getLogger("streamocr")


class Stream:
    """Opened, used and closed by the lane's thread, which its context is bound to.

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

    def open(self) -> None:
        self._parts.enter_context(runtime.process.in_use())
        call("rt.set_device", self._card)
        self._parts.callback(release, "rt.reset_device", self._card)
        self._parts.enter_context(self._built)
        self._parts.enter_context(self.memory)
        self._build()

    def close(self) -> None:
        if self._driver.stop():  # or else the device may yet write to whatever is freed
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
        def in_context() -> T:
            call("rt.set_context", self._context)
            return work()

        if self._lost:
            raise self._lost
        try:
            with copies_pending():
                return self._driver.run(in_context, self._timeout)
        except TimeoutError:
            runtime.process.abandon()
            raise self._lose(f"a run has not ended after {self._timeout:g} s") from None
        except AclError as error:
            if error.code in FAULTS:
                self._rebuild()
            elif not error.is_refusal:
                raise self._lose(error) from error
            raise

    def _build(self) -> None:
        self._context = call("rt.create_context", self._card)
        self._built.callback(release, "rt.destroy_context", self._context)
        self.handle = call("rt.create_stream")
        self._built.callback(release, "rt.destroy_stream", self.handle)
        if self._model:
            self.model_id = call("mdl.load_from_file", str(self._model))
            self._built.callback(release, "mdl.unload", self.model_id)

    def _rebuild(self) -> None:
        self._built.close()
        try:
            self._build()
        except AclError as error:
            raise self._lose(error) from error

    def _lose(self, cause: object) -> DeviceLostError:
        self._lost = DeviceLostError(f"ascend:{self._card} is lost: {cause}")
        return self._lost


class _Driver:
    """A thread that can be left behind if the card hangs.

    `execute` has no timeout, and the wait that has one is not known to release the GIL.
    """

    def __init__(self) -> None:
        self._calls = SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]()
        self._thread = threading.Thread(target=self._serve, name="ascend-stream", daemon=True)
        self._thread.start()
        self._hung = False

    def run(self, work: Callable[[], T], timeout: float) -> T:
        outcome = Future[T]()
        self._calls.put((work, outcome))
        try:
            return outcome.result(timeout)
        except TimeoutError:
            self._hung = True
            raise

    def stop(self) -> bool:
        """False if it has hung."""
        self._calls.put(None)
        if not self._hung:
            self._thread.join()
        return not self._hung

    def _serve(self) -> None:
        for work, outcome in iter(self._calls.get, None):
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)
