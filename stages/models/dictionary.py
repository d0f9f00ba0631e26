"""A recogniser's classes. None is stripped or de-duplicated: some are spaces, and some repeat."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import yaml

from streamocr.stages.errors import ModelError

DESCRIPTION = "inference.yml"


def alphabet_of(characters: Iterable[str]) -> list[str]:
    return ["", *characters, " "]  # the CTC blank comes first


def alphabet_beside(model: Path) -> list[str]:
    try:
        description = yaml.safe_load(model.with_name(DESCRIPTION).read_bytes())
        return alphabet_of(map(str, description["PostProcess"]["character_dict"]))
    except (OSError, yaml.YAMLError, KeyError, TypeError) as error:
        raise ModelError(
            f"{model} has no dictionary in its metadata, nor in an {DESCRIPTION} beside it"
        ) from error


def write_beside(model: Path, alphabet: Sequence[str]) -> None:
    description = {"PostProcess": {"character_dict": list(alphabet[1:-1])}}
    model.with_name(DESCRIPTION).write_bytes(yaml.safe_dump(description, encoding="utf-8"))
