"""Signals and exit statuses. This loads before anything else, so it needs no library."""

import gc
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

SOME_FAILED, INTERRUPTED, PIPE_CLOSED = 1, 130, 141


def without_passwords(message: str) -> str:
    """A camera's URL may have been typed where a command, an option or a file belongs."""
    from streamocr.pipeline.sources.network.urls import redacted

    for typed in (part for it in sys.argv[1:] for part in (it, it.partition("=")[2])):
        if (shown := redacted(typed)) != typed:
            message = message.replace(typed, shown).replace(os.path.normpath(typed), shown)
    return message


@contextmanager
def on_interrupt(react: Callable[[], object]) -> Iterator[None]:
    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: react()))
        yield


@contextmanager
def interrupts_held() -> Iterator[None]:
    """Until the block has ended."""
    received: list[bool] = []
    with on_interrupt(lambda: received.append(True)):
        yield
    if received:
        raise KeyboardInterrupt


@contextmanager
def importing() -> Iterator[None]:
    """Ctrl-C exits at once: nothing needs cleaning up, and libraries turn it into other errors."""
    gc.disable()  # imports make many objects and next to no garbage
    try:
        with on_interrupt(lambda: os._exit(INTERRUPTED)):
            yield
    finally:
        gc.freeze()
        gc.enable()
