"""A stream: a thread that works through a queue, and what the host has seen of its progress.

Whether a task has really finished depends on luck, so no check asks that. Checks ask whether the
host has *confirmed* it, by a wait, a query or a callback, which is the same on every run.
"""

import ctypes
import math
import threading
import time
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import TYPE_CHECKING, NamedTuple

from .checks import AclError, Check, flag
from .memory import Span, Use

if TYPE_CHECKING:
    from .device import Context

Task = Callable[[float], float]  # from the time at which it may start, to the time it ended

GIL_SLICE = 0.05
_usleep = ctypes.PyDLL(None).usleep  # PyDLL keeps the GIL during the call


def sleep_holding_gil(seconds: float) -> None:
    _usleep(max(0, round(seconds * 1e6)))


class Gates:
    """Where held and hung streams stand."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._all_held = False
        self._exceptions: set[Stream] = set()
        self._hung: set[Stream] = set()
        self._stopped: set[Stream] = set()

    def closed_to(self, stream: "Stream") -> bool:
        return self._all_held != (stream in self._exceptions) or stream in self._hung

    def hold(self, stream: "Stream | None") -> None:
        with self._changed:
            self._set(stream, held=True)

    def release(self, stream: "Stream | None") -> None:
        with self._changed:
            self._set(stream, held=False)
            self._hung = self._hung - {stream} if stream else set()
            self._stopped = self._stopped - {stream} if stream else set()
            self._changed.notify_all()

    def pass_through(self, stream: "Stream", hang_seconds: float | None = None) -> None:
        with self._changed:
            if hang_seconds is not None and not stream.abandoned:
                self._hung.add(stream)
            self._stopped.add(stream)
            self._changed.notify_all()
            timeout = None if hang_seconds == math.inf else hang_seconds
            self._changed.wait_for(lambda: stream.abandoned or not self.closed_to(stream), timeout)
            self._hung.discard(stream)
            self._stopped.discard(stream)

    def wait_until_stopped(self, count: int, timeout: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: len(self._stopped) >= count, timeout)

    def _set(self, stream: "Stream | None", held: bool) -> None:
        if stream is None:
            self._all_held, self._exceptions = held, set()
        elif held == self._all_held:
            self._exceptions.discard(stream)
        else:
            self._exceptions.add(stream)


gates = Gates()


class Mark(NamedTuple):
    """A place in a stream, with the places in other streams that are known to come before it."""

    stream: "Stream"
    task: int
    after: dict["Stream", int]

    @property
    def reached(self) -> bool:
        return self.stream.done >= self.task

    @property
    def confirmed(self) -> bool:
        return self.stream.confirmed >= self.task

    def confirm(self) -> None:
        for stream, task in (*self.after.items(), (self.stream, self.task)):
            if task > stream.confirmed:
                stream.confirmed = task


class Stream:
    noun = "stream"

    def __init__(self, context: "Context") -> None:
        self.context = context
        self.queued = self.done = self.confirmed = 0  # tasks are numbered from 1
        self.last_work = self.last_copy = 0
        self.after: dict[Stream, int] = {}
        self.error: AclError | None = None
        self.busy_until = 0.0
        self.abandoned = False
        self.failure_mode_set = False
        self.subscriber: int | None = None
        self.last_operator: tuple[int, Mark] | None = None  # with the thread that queued it
        self._tasks: SimpleQueue = SimpleQueue()
        self._waiters: list[tuple[int, threading.Lock]] = []
        self._lock = threading.RLock()
        self._worker: threading.Thread | None = None
        context.streams.append(self)

    def end(self) -> Mark:
        return Mark(self, self.queued, self.after)

    def follows(self, stream: "Stream", task: int) -> bool:
        """Whether a task queued here now is sure to run after that one."""
        return stream is self or task <= max(stream.confirmed, self.after.get(stream, 0))

    def order_after(self, mark: Mark) -> None:
        places = (*self.after.items(), *mark.after.items(), (mark.stream, mark.task))
        self.after = dict(sorted(places, key=lambda place: place[1]))  # the latest wins

    def submit(self, task: Task, spans: Sequence[Span] = (), instant: bool = False) -> Mark:
        """Queues a task. An `instant` one on an idle stream skips the hop to the thread."""
        if self.context.stopped_by:
            raise self.context.stopped_by
        with self._lock:
            number = self.queued + 1
            if spans:
                self._claim(spans, number)
            self.queued = number
            if instant and self.done == number - 1 and not gates.closed_to(self):
                self._run(number, time.monotonic(), task)
            else:
                self._start_worker()
                self._tasks.put((number, time.monotonic(), task))
            return Mark(self, number, self.after)

    def wait(self, task: int, seconds: float = math.inf, hold_gil: bool = False) -> bool:
        with self._lock:
            if self.done >= task:
                return True
            waiter = threading.Lock()
            waiter.acquire()
            self._waiters.append((task, waiter))
        if hold_gil:
            return self._wait_holding_gil(waiter, time.monotonic() + seconds)
        return waiter.acquire(timeout=-1 if seconds == math.inf else seconds)

    def take_error(self) -> None:
        """Raises the latest fault, once; or for good, in stop-on-failure mode."""
        error, self.error = self.context.stopped_by or self.error, None
        if error:
            raise AclError(error.code, str(error))

    def sleep_until(self, moment: float) -> None:
        self.busy_until = moment
        if (seconds := moment - time.monotonic()) > 0:
            time.sleep(seconds)

    def close(self) -> None:
        """Lets the thread end after the tasks that are queued."""
        self.context.streams.remove(self)
        self.end().confirm()
        self._tasks.put(None)

    def abandon(self) -> None:
        self.abandoned = True
        self.close()
        gates.release(self)

    def _claim(self, spans: Sequence[Span], number: int) -> None:
        self.last_work = number
        for span in spans:
            if not all(self.follows(use.stream, use.task) for use in span.conflicts()):
                flag(Check.DATA_RACE, f"two streams use {span.address:#x} with no event between")
            span.block.claim(Use(self, number, span.start, span.end, span.writes))

    def _start_worker(self) -> None:
        if self._worker is None:
            self._worker = threading.Thread(target=self._work, name="fake-cann", daemon=True)
            self._worker.start()

    def _work(self) -> None:
        for number, ready, task in iter(self._tasks.get, None):
            if gates.closed_to(self):
                gates.pass_through(self)
                ready = time.monotonic()
            self._run(number, ready, task)

    def _run(self, number: int, ready: float, task: Task) -> None:
        # A task starts when the device could have started it, however late this thread woke.
        try:
            if not self.abandoned:
                self.busy_until = task(max(ready, self.busy_until))
        except AclError as error:
            self.error = error
            self.context.note_fault(error)
        finally:
            self._finish(number)

    def _finish(self, number: int) -> None:
        with self._lock:
            self.done = number
            if self._waiters:
                for task, waiter in self._waiters:
                    if task <= number:
                        waiter.release()
                self._waiters = [each for each in self._waiters if each[0] > number]

    def _wait_holding_gil(self, waiter: threading.Lock, deadline: float) -> bool:
        # The stream's thread needs the GIL too, so it gets a moment between long holds.
        while not waiter.acquire(timeout=0.001):
            now = time.monotonic()
            if now >= deadline:
                return False
            until = self.busy_until if self.busy_until > now else now + GIL_SLICE
            sleep_holding_gil(min(until, deadline) - now)
        return True
