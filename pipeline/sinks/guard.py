"""Keeps what a run writes apart from what it reads."""

import os
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from streamocr.pipeline.sinks.overlay import is_overlay, stem_for, stems_in
from streamocr.pipeline.sources.inputs import Source
from streamocr.pipeline.sources.media import survey
from streamocr.stages.errors import InputError, SetupError

STANDARD_INPUT, STANDARD_OUTPUT = 0, 1
COMPANIONS = ("", "-wal", "-shm", "-journal")  # SQLite keeps these beside a store


def _identities(file: str | Path | int) -> set[object]:
    """Two names of one file share one of these, through links of any kind, even dangling ones."""
    found: set[object] = set() if isinstance(file, int) else {os.path.realpath(file)}
    with suppress(OSError):
        if stat.S_ISREG((status := os.stat(file)).st_mode):  # noqa: PTH116  # takes a descriptor
            found.add((status.st_dev, status.st_ino))
    return found


class OutputGuard:
    """No `outputs` means standard output, which the shell may have pointed at a file."""

    def __init__(self, outputs: Sequence[Path], overlay: Path | None) -> None:
        files = [f"{path}{ending}" for path in outputs for ending in COMPANIONS]
        self._outputs = set[object]().union(*map(_identities, files))
        if not outputs:
            self._outputs = _identities(STANDARD_OUTPUT)
        self._overlay = overlay and Path(os.path.realpath(overlay))

    def is_output(self, source: Source) -> bool:
        path = source.content
        return isinstance(path, Path) and (self._is_written(path) or self._is_drawn(path))

    def check_named(self, names: Iterable[str]) -> None:
        for name in names:
            if self._is_written(STANDARD_INPUT if name == "-" else name) or self._is_drawn(name):
                raise _both(name)

    def check_found(self, sources: Iterable[Source], *, replace_overlays: bool) -> None:
        """An earlier output may lie in an input folder, as long as it would be a stray there."""
        drawn = stems_in(self._overlay) if self._overlay and not replace_overlays else set()
        if not drawn and not any(isinstance(identity, tuple) for identity in self._outputs):
            return  # nothing that exists is at stake, so the folders need no extra walk
        for source in sources:
            if stem_for(source.name) in drawn:
                problem = f"{self._overlay} holds pictures of {source.name}"
                raise SetupError(f"{problem}; pass --overwrite to replace them")
            path = source.content
            if isinstance(path, Path) and self._is_written(path) and not _is_stray(source):
                raise _both(path)

    def _is_written(self, file: str | Path | int) -> bool:
        return not self._outputs.isdisjoint(_identities(file))

    def _is_drawn(self, file: str | Path) -> bool:
        path = self._overlay and Path(os.path.realpath(file))
        return bool(path and path.parent == self._overlay and is_overlay(path))


def _is_stray(source: Source) -> bool:
    try:
        survey(source)
    except InputError as error:
        return source.may_be_stray and error.code == "unsupported"
    return False


def _both(name: object) -> SetupError:
    return SetupError(f"{name} is both an input and an output; write somewhere else")
