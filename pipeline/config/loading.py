"""Settings from their layers: overrides, then `STREAMOCR_*` variables, then a file or preset."""

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import EnvSettingsSource, SettingsError

from streamocr.pipeline.config.paths import PRESETS, home_expanded, preset_names
from streamocr.pipeline.config.settings import Settings
from streamocr.pipeline.config.yaml_text import parse, shown_key
from streamocr.stages.errors import ConfigError

Layer = Mapping[str, Any]
Validated = TypeVar("Validated", bound=BaseModel)

MOST_BYTES = 1_000_000
PROBLEMS_SHOWN = 10


def load_settings(config: str | PathLike[str] | None, overrides: Layer) -> Settings:
    file = load_file(config).model_dump(exclude_unset=True) if config else {}
    return validated(Settings, merge(file, _environment_layer(), overrides), "settings")


def assignment(text: str) -> Layer:
    """`video.sweep=2` as a layer."""
    key, equals, value = text.partition("=")
    if not equals:
        raise ConfigError(f"--set {shown_key(text)}: write it as KEY=VALUE")
    layer = parse(value.encode(errors="surrogatepass"), f"--set {shown_key(key.strip())}")
    for name in reversed(key.strip().split(".")):
        layer = {name: layer}
    validated(Settings, layer, "--set")
    return dict(layer)


def merge(*layers: Layer) -> dict[str, Any]:
    """Later layers win, key by key."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            nested = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
            merged[key] = merge(merged[key], value) if nested else value
    return merged


def validated(
    model: type[Validated], values: object, origin: str, folder: Path | None = None
) -> Validated:
    """Paths are taken as relative to `folder`."""
    try:
        return model.model_validate(values, context=folder)
    except ValidationError as failure:
        errors = failure.errors()[:PROBLEMS_SHOWN]
        problems = (f"{origin}: {_explain(model, error)}" for error in errors)
        raise ConfigError("\n".join(problems)) from None


def load_file(config: str | PathLike[str]) -> Settings:
    """A file or a preset's name."""
    path = PRESETS / f"{config}.yaml" if config in preset_names() else Path(home_expanded(config))
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        presets = ", ".join(preset_names())
        shown = re.sub("(?<=:).*(?=@)|(?<=[?]).*", "***", str(path))  # it may be a camera's URL
        raise ConfigError(f"{shown}: {error.strerror}. The presets are {presets}") from error
    if len(content) > MOST_BYTES:
        raise ConfigError(f"{path}: a config file may hold {MOST_BYTES:,} bytes at most")
    return validated(Settings, parse(content, str(path)) or {}, str(path), path.parent)


def _environment_layer() -> Layer:
    try:
        layer = EnvSettingsSource(
            Settings,  # type: ignore[arg-type]  # it needs only the fields of a plain model
            case_sensitive=False,
            env_prefix="STREAMOCR_",
            env_nested_delimiter="__",
            env_ignore_empty=True,
        )()
    except SettingsError as error:
        raise ConfigError(f"STREAMOCR_* variables: {error}") from error
    validated(Settings, layer, "STREAMOCR_* variables")
    return layer


def _explain(model: type[BaseModel], error: ErrorDetails) -> str:
    place = "".join(f".{shown_key(p)}" if isinstance(p, str) else f"[{p}]" for p in error["loc"])
    place = place.removeprefix(".")
    if error["type"] == "extra_forbidden":
        nearest = _nearest(re.sub(r"\[\d+]", "", place), list(_keys(model)))
        return f"unknown key '{place}'; the nearest is '{nearest}'"
    message = re.sub("^Value error, | or instance of .*", "", error["msg"])
    given = f" (got '{error['input']}')" if _harmless(place, error) else ""
    return f"{place}: {message}{given}" if place else message


def _harmless(place: str, error: ErrorDetails) -> bool:
    """Whether the value may be repeated: a URL or a misplaced line can hold a secret."""
    value = error["input"]
    return (
        isinstance(value, str | int | float)
        and not error["type"].endswith("_type")
        and re.fullmatch(r"[\w.,:+%\\ -]{1,40}", str(value)) is not None
        and not re.search("token|pass|secret", f"{place} {value}", re.IGNORECASE)
    )


def _nearest(key: str, known: list[str]) -> str:
    """A right name in the wrong section comes before a look-alike."""
    name = key.split(".")[-1]
    meant = "input" if name in ("path", "url", "folder", "file") else name
    misplaced = [other for other in known if other.split(".")[-1] == meant]
    return get_close_matches(key, misplaced or known, n=1, cutoff=0)[0]


def _keys(model: type[BaseModel]) -> Iterator[str]:
    for name, field in model.model_fields.items():
        yield name
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from (f"{name}.{inner}" for inner in _keys(kind))
