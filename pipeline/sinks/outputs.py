"""All that a command writes: which record goes to which file, and when each is opened."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path

from streamocr.pipeline.records import Error, Record
from streamocr.pipeline.sinks.checks import check_folder
from streamocr.pipeline.sinks.files import OutputFile, open_file, standard_output
from streamocr.pipeline.sinks.formats import (
    FORMATS,
    JSON_LINES,
    PDF,
    SUBTITLE_FORMATS,
    format_of,
    misfit,
)
from streamocr.pipeline.sinks.naming import STEM, Names, filled, is_pattern, stem_of
from streamocr.pipeline.sources.inputs import Source
from streamocr.stages.errors import InputError, SetupError

log = logging.getLogger("streamocr")

Sources = Iterable[tuple[Source, bool | None]]
"""Each with whether it is a video, or None if it cannot be read."""


class Destinations:
    """The files that `outputs` stand for. `sources` is called only if a format or name needs it."""

    def __init__(
        self, outputs: Sequence[Path], sources: Callable[[], Sources], advice: str = "name one"
    ) -> None:
        """`advice` says how to choose one source of several."""
        self.shared = [path for path in outputs if not is_pattern(path)]
        self.own: dict[Source, list[Path]] = {}
        for path in outputs:
            _check_fit(path, sources(), advice)
        if names := {it: Names(it) for it in outputs if is_pattern(it)}:
            for source, is_video in sources():
                self.own[source] = list(_named(names, source, is_video))

    @property
    def paths(self) -> list[Path]:
        return [*self.shared, *(path for paths in self.own.values() for path in paths)]

    def own_of(self, source: Source) -> Sequence[Path]:
        if source.live and source not in self.own:  # a stream renames a camera that is named twice
            source = next((it for it in self.own if it.content is source.content), source)
        return self.own.get(source, ())

    def make_folders(self) -> None:
        """Those that patterns name."""
        for folder in {path.parent for paths in self.own.values() for path in paths}:
            check_folder(folder)


def _check_fit(path: Path, sources: Sources, advice: str) -> None:
    """Refuses a format that suits none of the sources, and one subtitle file for several."""
    format, problem = format_of(path), None
    kinds: Iterator[bool] = (is_video for _, is_video in sources if is_video is not None)
    if format in SUBTITLE_FORMATS and not is_pattern(path):
        kinds = iter(first := list(islice(kinds, 2)))
        if len(first) > 1:
            each = f"-o '{path.with_stem(STEM)}' for a file each"
            raise SetupError(f"a subtitle file holds exactly one video; {advice}, or use {each}")
    for is_video in kinds if format in (*SUBTITLE_FORMATS, PDF) else ():
        if not (problem := misfit(format, is_video)):
            return
    if problem:
        raise SetupError(f"{path}: {problem}")


def _named(names: Mapping[Path, Names], source: Source, is_video: bool | None) -> Iterator[Path]:
    for pattern, own in names.items():
        if is_video is not None and (problem := misfit(format_of(pattern), is_video)):
            log.warning("%s gets no file for %s: %s", source.name, pattern, problem)
            continue
        path = own.path_for(source)
        if path != filled(pattern, stem_of(source)):
            log.warning("%s goes to %s, as another input has the same stem", source.name, path)
        yield path


class Outputs:
    """A file is opened when there is something for it, so a run in which all fails leaves it be."""

    def __init__(self, destinations: Destinations, *, overwrite: bool, updates: bool) -> None:
        self.left_out = 0
        """How many sources could not be put into a PDF."""
        self._destinations, self._updates = destinations, updates
        self._open = partial(open_file, overwrite=overwrite, updates=updates)
        self._files: dict[Path | None, OutputFile] = {}
        self._touched: set[Path] = set()
        self._failed: set[Path] = set()
        self._current: Source | None = None

    def add_standard_output(self) -> None:
        self._files[None] = standard_output(self._updates)

    def write(self, source: Source, record: Record) -> None:
        """Files come one after another, and only live sources' records are interleaved."""
        if not source.live and source is not self._current:
            self._close(self._own(self._current))
            self._current = source
        paths = [*self._destinations.shared, *self._own(source)]
        if isinstance(record, Error):
            self._failed.update(paths)
        for path in paths:
            if not isinstance(record, Error) or FORMATS.get(format_of(path)) is JSON_LINES:
                self._begin(path)
        for file in filter(None, map(self._files.get, [None, *paths])):
            try:
                file.write(source, record)
            except InputError as error:
                log.warning("%s is left out of the PDF: %s", source.name, error)
                self.left_out += 1

    def complete(self, *, interrupted: bool = False) -> None:
        """What had no text gets an empty file, unless it may not have had its turn."""
        for path in self._destinations.shared if interrupted else self._destinations.paths:
            if path not in self._touched and path not in self._failed:
                self._begin(path)
                self._close([path])

    def close(self) -> None:
        self._close(list(self._files))

    def _own(self, source: Source | None) -> Sequence[Path]:
        return self._destinations.own_of(source) if source else ()

    def _begin(self, path: Path) -> None:
        if path not in self._touched:
            self._files[path] = self._open(path)
            self._touched.add(path)

    def _close(self, paths: Iterable[Path | None]) -> None:
        with ExitStack() as stack:  # one that fails does not keep the others open
            for path in paths:
                if file := self._files.pop(path, None):
                    stack.callback(file.close)
