"""What `streamocr run` will read and write, checked before any slow work is done."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from streamocr import InputError, SetupError
from streamocr.pipeline.config.options import ReadOptions, read_options
from streamocr.pipeline.config.settings import Settings
from streamocr.pipeline.config.sources import ConfiguredInput
from streamocr.pipeline.sinks.files import check_folder, check_outputs, format_of
from streamocr.pipeline.sinks.formats import SUBTITLE_FORMATS
from streamocr.pipeline.sinks.guard import OutputGuard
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
    files: Sequence[Path]
    store: Path | None
    guard: OutputGuard

    def found(self) -> Iterator[Source]:
        return (source for path, options in self.inputs for source in expand(path, options))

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
    guard = OutputGuard(settings.outputs, options.overlay)
    guard.check_named(entry.input for entry in entries)
    files, store = _checked_outputs(settings.outputs, options.overwrite)
    with ExitStack() as stack:
        entries = [_spooled(entry, stack) if entry.input == "-" else entry for entry in entries]
        entries.sort(key=lambda entry: not may_be_live(entry.input))  # no camera waits for a file
        inputs = [(entry.input, read_options(settings, entry)) for entry in entries]
        plan, resumes = RunPlan(inputs, files, store, guard), bool(store and store.exists())
        guard.check_found(plan.found(), replace_overlays=options.overwrite or resumes)
        if any(format_of(path) in SUBTITLE_FORMATS for path in files):
            _check_one_video(plan)
        if resumes and options.overwrite and not any(_kinds(plan)):
            raise SetupError(f"none of the inputs can be read, so {store} is left as it is")
        if options.overlay:
            check_folder(options.overlay)
        yield plan


def _checked_outputs(outputs: Sequence[Path], overwrite: bool) -> tuple[list[Path], Path | None]:
    stores = [path for path in outputs if path.suffix.lower() in STORE_SUFFIXES]
    if len(stores) > 1:
        raise SetupError("a run writes to one store at most")
    files, store = [path for path in outputs if path not in stores], next(iter(stores), None)
    if (
        store
        and store.exists()
        and not overwrite
        and (old := next(filter(Path.exists, files), None))
    ):
        raise SetupError(f"{old} exists; remove it to resume, as --overwrite also empties {store}")
    check_outputs(outputs, overwrite, resumable=STORE_SUFFIXES)
    return files, store


def _spooled(entry: ConfiguredInput, stack: ExitStack) -> ConfiguredInput:
    """Most containers need seeking, so standard input goes to a file first."""
    path = Path(stack.enter_context(TemporaryDirectory(prefix="streamocr-"))) / "stdin"
    with path.open("wb") as file:
        shutil.copyfileobj(sys.stdin.buffer, file)
    return entry.model_copy(update={"input": str(path), "name": entry.name or "-"})


def _kinds(plan: RunPlan) -> Iterator[str]:
    for source in plan.sources():
        try:
            yield survey(source).kind
        except InputError:  # the run itself reports it
            continue


def _check_one_video(plan: RunPlan) -> None:
    if list(islice(_kinds(plan), 2)) not in ([], ["video"]):
        raise SetupError("a subtitle file holds exactly one video; use .jsonl or .txt for these")
