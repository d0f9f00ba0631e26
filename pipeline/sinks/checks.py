"""Whether outputs can be written, found out before any slow work is done."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

from streamocr.pipeline.sinks.formats import ALL_FORMATS
from streamocr.stages.errors import SetupError


def check_suffixes(paths: Sequence[Path], others: Sequence[str] = ()) -> None:
    suffixes = [*(f".{name}" for name in ALL_FORMATS), *others]
    for path in paths:
        if path.suffix.lower() not in suffixes:
            raise SetupError(f"{path}: the suffix picks the format; use {', '.join(suffixes)}")


def check_outputs(paths: Sequence[Path], overwrite: bool, resumable: Sequence[str] = ()) -> None:
    """`resumable` suffixes are those of files that go on."""
    if len({os.path.realpath(path) for path in paths}) < len(paths):
        raise SetupError("an output file is named twice")
    for path in paths:
        if os.path.lexists(path) and not overwrite and path.suffix.lower() not in resumable:
            raise SetupError(f"{path} exists; pass --overwrite to replace it")
        with trying_to_write(path):
            _touch_and_leave(path)


def check_folder(folder: Path) -> None:
    """Makes it if it is missing."""
    with trying_to_write(folder):
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()


def _touch_and_leave(path: Path) -> None:
    """Permissions alone miss read-only mounts, overlong names and files open in a spreadsheet."""
    if not path.parent.is_dir():
        raise SetupError(f"{path}: there is no folder {path.parent}")
    if not path.exists():
        target = Path(os.path.realpath(path))
        target.touch(exist_ok=False)
        target.unlink()
    elif not path.is_fifo():  # closing one would end its reader
        path.open("a").close()


@contextmanager
def trying_to_write(path: Path | str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # its reader has had enough
        raise
    except OSError as error:
        raise SetupError(f"{path} cannot be written: {error.strerror or error}") from error
