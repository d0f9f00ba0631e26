"""What `streamocr run` will read and write, checked before any slow work is done."""

import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from streamocr import InputError, SetupError
from streamocr.pipeline.config.options import ReadOptions, read_options
from streamocr.pipeline.config.settings import Settings
from streamocr.pipeline.config.sources import ConfiguredInput
from streamocr.pipeline.sinks.checks import check_folder, check_outputs, check_suffixes
from streamocr.pipeline.sinks.guard import OutputGuard
from streamocr.pipeline.sinks.naming import is_pattern
from streamocr.pipeline.sinks.outputs import Destinations, Sources
from streamocr.pipeline.sources.inputs import Source, expand
from streamocr.pipeline.sources.media import survey
from streamocr.pipeline.sources.network.urls import may_be_live
from streamocr.pipeline.store import SUFFIXES as STORE_SUFFIXES


@dataclass(frozen=True)
class RunOptions:
    overlay: Path | None
    overwrite: bool
    updates: bool
    stats: bool
    retry: bool


@dataclass(frozen=True)
class RunPlan:
    inputs: Sequence[tuple[str, ReadOptions]]
    destinations: Destinations
    store: Path | None
    guard: OutputGuard
    found: Callable[[], Iterable[Source]]

    def sources(self) -> Iterator[Source]:
        return (source for source in self.found() if not self.guard.is_output(source))


@contextmanager
def planned(
    named: Sequence[str] | None, settings: Settings, flagged: set[str], options: RunOptions
) -> Iterator[RunPlan]:
    """`flagged` names the settings given as flags, which win over an input's own."""
    flags = {key: getattr(settings, key) for key in flagged}
    listed = [ConfiguredInput(input=path) for path in named] if named else settings.inputs
    entries = [entry.model_copy(update=flags) for entry in listed]
    if not entries:
        raise SetupError("nothing to read: name an INPUT, or list `inputs` in the config")
    names = [entry.input for entry in entries]
    files, store = _files_and_store(settings.outputs)
    guard = OutputGuard([it for it in settings.outputs if not is_pattern(it)], options.overlay)
    guard.check_named(names)
    _check_writable([it for it in files if not is_pattern(it)], store, options.overwrite)
    with ExitStack() as stack:
        entries = [_spooled(entry, stack) if entry.input == "-" else entry for entry in entries]
        entries.sort(key=lambda entry: not may_be_live(entry.input))  # no camera waits for a file
        inputs = [(entry.input, read_options(settings, entry)) for entry in entries]
        found = _finder(inputs, once=any(map(is_pattern, files)))
        destinations = Destinations(files, partial(_surveyed, found, guard))
        if destinations.own:
            guard = OutputGuard([*destinations.paths, *filter(None, [store])], options.overlay)
            guard.check_named(names)
        resumes = bool(store and store.exists())
        guard.check_found(found(), replace_overlays=options.overwrite or resumes)
        if resumes and options.overwrite and all(it is None for _, it in _surveyed(found, guard)):
            raise SetupError(f"none of the inputs can be read, so {store} is left as it is")
        if destinations.own:
            destinations.make_folders()
            _check_writable(destinations.paths, store, options.overwrite)
        if options.overlay:
            check_folder(options.overlay)
        yield RunPlan(inputs, destinations, store, guard, found)


def _files_and_store(outputs: Sequence[Path]) -> tuple[list[Path], Path | None]:
    check_suffixes(outputs, STORE_SUFFIXES)
    stores = [path for path in outputs if path.suffix.lower() in STORE_SUFFIXES]
    if len(stores) > 1 or any(map(is_pattern, stores)):
        raise SetupError("a run writes to one store at most")
    return [path for path in outputs if path not in stores], next(iter(stores), None)


def _check_writable(files: Sequence[Path], store: Path | None, overwrite: bool) -> None:
    old = next(filter(os.path.exists, files), None)
    if old and store and store.exists() and not overwrite:
        raise SetupError(f"{old} exists; remove it to resume, as --overwrite also empties {store}")
    check_outputs([*files, *filter(None, [store])], overwrite, resumable=STORE_SUFFIXES)


def _finder(
    inputs: Sequence[tuple[str, ReadOptions]], *, once: bool
) -> Callable[[], Iterable[Source]]:
    """Folders are listed only `once` if each file must have its output's name beforehand."""

    def found() -> Iterator[Source]:
        return (source for path, options in inputs for source in expand(path, options))

    return list(found()).copy if once else found


def _spooled(entry: ConfiguredInput, stack: ExitStack) -> ConfiguredInput:
    """Most containers need seeking, so standard input goes to a file first."""
    path = Path(stack.enter_context(TemporaryDirectory(prefix="streamocr-"))) / "stdin"
    with path.open("wb") as file:
        shutil.copyfileobj(sys.stdin.buffer, file)
    return entry.model_copy(update={"input": str(path), "name": entry.name or "-"})


def _surveyed(found: Callable[[], Iterable[Source]], guard: OutputGuard) -> Sources:
    for source in found():
        try:
            if not guard.is_output(source):
                yield source, survey(source).kind == "video"
        except InputError as error:  # the run itself reports it
            if not (source.may_be_stray and error.code in ("unsupported", "unreadable")):
                yield source, None
