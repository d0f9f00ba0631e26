"""Paths in settings. Those that a config file gives are relative to that file.

A field says so by its type. The file's folder arrives as pydantic's validation context, so flags,
variables and keywords, which have none, stay relative to the working folder.
"""

import glob
import os
import re
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Annotated

from pydantic import BeforeValidator, ValidationInfo

from streamocr import configs
from streamocr.stages.models.catalog import TIERS

PRESETS = Path(configs.__file__).parent


@cache
def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.yaml"))


def anchored(value: object, info: ValidationInfo) -> object:
    """A validator that gives the path as text, with `~` expanded."""
    if not isinstance(value, str | Path):
        return value
    path = os.fspath(value)
    if isinstance(folder := info.context, Path):
        return str(folder / home_expanded(_as_typed_in_a_file(path, folder)))
    return home_expanded(path)


def home_expanded(path: str | os.PathLike[str]) -> str:
    return os.path.expanduser(path)  # noqa: PTH111  # Path's raises for a name like ~$notes.png


def _as_typed_in_a_file(path: str, folder: Path) -> str:
    if re.search(r"[\x00-\x1f\x85\xa0\u2028\u2029]", path) and not os.path.lexists(folder / path):
        raise ValueError("a backslash in double quotes is an escape; use single quotes for a path")
    if os.name == "nt" or os.path.lexists(folder / path):
        return path
    if re.match(r"[A-Za-z]:[\\/]|\\\\", path):
        raise ValueError("this system has no Windows drives or shares")
    return PureWindowsPath(path).as_posix() if "\\" in path else path


def _input(value: object, info: ValidationInfo) -> object:
    folder = info.context
    if not isinstance(value, str) or not isinstance(folder, Path) or value == "-" or "://" in value:
        return value
    path = str(anchored(value, info))
    if glob.has_magic(value) and not os.path.lexists(path):  # the folder is no part of the pattern
        return path.replace(str(folder), glob.escape(str(folder)), 1)
    return path


def _models(value: object, info: ValidationInfo) -> object:
    return value if value in tuple(TIERS) else anchored(value, info)


def _preset(value: object, info: ValidationInfo) -> object:
    return value if value in preset_names() else anchored(value, info)


LocalPath = Annotated[Path, BeforeValidator(anchored)]
InputPath = Annotated[str, BeforeValidator(_input)]
"""A path or a pattern; or else `-` or a URL, which stay as they are."""
TierOrPath = Annotated[str, BeforeValidator(_models)]
PresetOrPath = Annotated[str, BeforeValidator(_preset)]
