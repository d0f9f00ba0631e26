"""The client of scopes that hold something other than OCR: each one's result feeds the next."""

from typing import Any

import numpy as np
from pydantic import JsonValue
from pydantic_core import to_jsonable_python

from streamocr.pipeline.engine.engine import Engine
from streamocr.pipeline.records import Line, box_of
from streamocr.stages.errors import InputError, SetupError
from streamocr.stages.ocr.order import reading_order
from streamocr.stages.shapes.tensors import Array
from streamocr.stages.tasks.boxes import Boxes, Detections, WithoutMaps


async def infer(engine: Engine, request: Any) -> Any:
    if engine.reads_text:
        raise SetupError("infer() is for scopes with a model of your own; OCR has read()")
    for scope in engine.scopes.values():
        (request,) = await scope.submit([request])
    return request


async def inferred(engine: Engine, picture: Array) -> tuple[tuple[Line, ...], JsonValue]:
    """The `lines` and `result` of the picture's frame."""
    first, *later = engine.scopes.values()
    request = WithoutMaps(picture) if isinstance(first.task, Boxes) and not later else picture
    return await engine.threads.run(_recorded, await infer(engine, request))


def _recorded(value: Any) -> tuple[tuple[Line, ...], JsonValue]:
    if not isinstance(value, Detections):
        return (), to_jsonable_python(value, inf_nan_mode="null", fallback=_listed)
    lines = (
        Line("", round(value.scores[index], 4), box_of(value.boxes[index]))
        for index in reading_order(value.boxes)
    )
    return tuple(lines), {"h_scale": value.h_scale, "w_scale": value.w_scale}


def _listed(value: object) -> object:
    if not isinstance(value, np.ndarray | np.generic):
        raise InputError(f"a result must suit JSON, and {type(value).__name__} does not", "failed")
    return value.tolist()
