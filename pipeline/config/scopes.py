"""Scopes: the gears of OCR's two models, or other models and operators in their place."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    AliasChoices,
    BeforeValidator,
    Field,
    ValidationInfo,
    model_validator,
)

from streamocr.pipeline.config.fields import Section, listed
from streamocr.pipeline.config.paths import LocalPath, anchored
from streamocr.stages.shapes.profiles import Profiles

ElementType = Literal[
    "float32", "float16", "float64", "int8", "int16", "int32", "int64", "uint8", "bool"
]


def _function(value: object, info: ValidationInfo) -> object:
    """Only the spelling is checked: nothing is imported until the pipeline opens."""
    if not isinstance(value, str):
        return value
    where, _, name = value.rpartition(":")
    if not where or not name:
        raise ValueError("a function is FILE.py:NAME or MODULE:NAME")
    return f"{anchored(where, info)}:{name}" if where.endswith(".py") else value


def _typed(value: object) -> object:
    """A config file gives text, and an operator tells 1 from 1.0 and from true."""
    if isinstance(value, list | tuple):
        return list(map(_typed, value))
    with suppress(TypeError, ValueError):
        return json.loads(value)  # type: ignore[arg-type]
    return value


def _joined(value: object) -> object:
    """Profiles may also be numbers: one, a list of them, or a list of such lists."""
    if isinstance(value, int | list | tuple):
        return ";".join(",".join(map(str, listed(profile))) for profile in listed(value))
    return value


Function = Annotated[str | Callable[..., Any], BeforeValidator(_function)]
Attribute = Annotated[bool | int | float | str | list[int] | list[float], BeforeValidator(_typed)]
Ports = Annotated[Mapping[str, ElementType | tuple[ElementType, ...]], Field(min_length=1)]


class ProfileStrings(Section):
    input_shape: str | None = None
    input_dims: Annotated[str | None, BeforeValidator(_joined)] = Field(
        default=None, validation_alias=AliasChoices("input_dims", "dynamic_dims")
    )

    @model_validator(mode="after")
    def _parses(self) -> Self:
        if self.input_shape is not None:
            Profiles.parse(self.input_shape, self.input_dims)
        return self


class OperatorSettings(Section):
    """Names are those of the operator's prototype. A list stands for a dynamic input or output."""

    type: Annotated[str, Field(pattern=r"^\w+$")]
    inputs: Ports
    outputs: Ports
    attributes: Mapping[str, Attribute] = {}


class ScopeSettings(ProfileStrings):
    index: Annotated[int, Field(ge=0)]
    task: Literal["boxes"] | None = None
    model: LocalPath | None = None
    operator: OperatorSettings | None = None
    preprocess: Function | None = None
    postprocess: Function | None = None
    batched: bool = False
    output_megabytes: Annotated[float, Field(gt=0, le=4096)] = 16

    @property
    def is_ocr(self) -> bool:
        return not (self.task or self.model or self.operator)

    @model_validator(mode="before")
    @classmethod
    def _is_not_nested(cls, value: object) -> object:
        if isinstance(value, Mapping) and "scopes" in value:
            raise ValueError("scopes cannot be nested; list them one after another")
        return value

    @model_validator(mode="after")
    def _holds_one_thing(self) -> Self:
        if self.operator and (self.model or self.task):
            raise ValueError("a scope holds a model or an operator, not both")
        if self.operator and self.input_dims:
            raise ValueError("an operator takes ranges, such as x:1~64,3, and no input_dims")
        if (self.is_ocr or self.task) and (self.preprocess or self.postprocess or self.batched):
            raise ValueError("preprocess, postprocess and batched go with your own model")
        if self.is_ocr and self.index > 1:
            raise ValueError("give a model or an operator; OCR's own scopes are 0 and 1")
        return self


def _in_order(scopes: tuple[ScopeSettings, ...]) -> tuple[ScopeSettings, ...]:
    indices = [scope.index for scope in scopes]
    if repeated := {index for index in indices if indices.count(index) > 1}:
        raise ValueError(f"each scope needs its own index, but {min(repeated)} is used twice")
    if len({scope.is_ocr for scope in scopes}) > 1:
        raise ValueError("either every scope has a model, operator or task, or none has")
    return tuple(sorted(scopes, key=lambda scope: scope.index))


Scopes = Annotated[
    tuple[ScopeSettings, ...],
    Field(max_length=64),
    BeforeValidator(listed),
    AfterValidator(_in_order),
]
