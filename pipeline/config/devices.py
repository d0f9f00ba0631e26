"""What only one back end reads."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import Field

from streamocr.pipeline.config.fields import Section
from streamocr.pipeline.config.paths import LocalPath


class AscendSettings(Section):
    chip: Annotated[str, Field(pattern=r"^Ascend\w+$")] | None = None
    python: LocalPath | None = None
    uint8_input: bool = False
    timeout: Annotated[float, Field(gt=0)] = 60


class OnnxRuntimeSettings(Section):
    provider: str = "CPUExecutionProvider"
    options: Mapping[str, str | int] = {}
