"""From the `models` and `language` settings to a model's file."""

import re
from pathlib import Path

from streamocr.stages.errors import ModelError
from streamocr.stages.models.catalog import SCRIPTS, TIERS, repositories, script_of
from streamocr.stages.models.model import CONVERTED, Role

LATIN = {"en", "latin"}  # older recognisers, which read less than the default one


def find_model(role: Role, models: str, language: str | None, *, download: bool = True) -> Path:
    script = _script(role, language)
    if models in TIERS:
        from streamocr.stages.models.hub import fetch  # slow to import, and a folder needs none

        detector, recognizer = repositories("tiny" if role == "tiny_detector" else models, script)
        return fetch(detector if role.endswith("detector") else recognizer, download=download)
    folder = Path(models).expanduser()
    if not folder.is_dir():
        raise ModelError(f"models: '{models}' is neither a folder nor one of {', '.join(TIERS)}")
    return _pick(folder, role, script)


def folder_for(role: Role, language: str | None) -> str:
    """A name under which `find_model` knows the model."""
    name = role.replace("detector", "det").replace("recognizer", "rec")
    return f"{script}_{name}" if (script := _script(role, language)) else name


def _script(role: Role, language: str | None) -> str | None:
    return script_of(language) if role == "recognizer" else None


def _files(folder: Path, suffix: str) -> list[Path]:
    return sorted([*folder.glob(f"[!.]*{suffix}"), *folder.glob(f"*/[!.]*{suffix}")])


def _pick(folder: Path, role: Role, script: str | None) -> Path:
    """Flat files and repository folders both say `det` or `rec` in their names."""
    kind = "rec" if role == "recognizer" else "det"
    graphs = _files(folder, ".onnx") or _files(folder, CONVERTED)
    words = {path: re.findall("[a-z]+", str(path.relative_to(folder)).lower()) for path in graphs}
    found = [path for path in graphs if any(word.startswith(kind) for word in words[path])]
    if kind == "det":  # on its own, a tiny detector is the main one
        tiny = [path for path in found if "tiny" in words[path]] if len(found) > 1 else []
        found = tiny if role == "tiny_detector" else [path for path in found if path not in tiny]
    general = [path for path in found if SCRIPTS.keys().isdisjoint(words[path])]
    if script:
        found = [path for path in found if script in words[path]]
    else:
        found = [path for path in general if LATIN.isdisjoint(words[path])] or general or found
    if len(found) == 1:
        return found[0]
    wanted = f"'{kind}' and '{script}'" if script else f"'{kind}'"
    names = ", ".join(str(path.relative_to(folder)) for path in found) or "none"
    raise ModelError(f"{folder} must hold one .onnx file with {wanted} in its path; found {names}")
