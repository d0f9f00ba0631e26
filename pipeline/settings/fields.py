"""What the sections of the settings share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
)


def listed(value: object) -> Sequence[object]:
    return value if isinstance(value, list | tuple) else [value]


NameOrPath = Annotated[str, BeforeValidator(lambda it: str(it) if isinstance(it, Path) else it)]
Count = Annotated[int, Field(ge=1, le=1024)]
Share = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)
