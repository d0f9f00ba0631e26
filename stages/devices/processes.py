"""Starting a process safely. Ascend forbids it while an asynchronous copy is pending."""

import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

_door = threading.Lock()
_changed = threading.Condition()
_copying: set[int] = set()


@contextmanager
def copies_pending() -> Iterator[None]:
    with _door, _changed:
        _copying.add(threading.get_ident())
    try:
        yield
    finally:
        with _changed:
            _copying.remove(threading.get_ident())
            _changed.notify()


def spawn(command: Sequence[str], **options: Any) -> subprocess.Popen[Any]:
    """Waits for the copies that are pending, and holds back new ones meanwhile."""
    with _door:
        with _changed:
            _changed.wait_for(lambda: not _copying)
        return subprocess.Popen(command, **options)
