"""The contract between the stages and a back end.

Every call may block, so none but `reported_shapes` is made on the event loop. Raise
`DeviceLostError` when a lane can run nothing more, and its work goes to the other lanes. Any other
error fails one batch.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from streamocr.stages.models.model import Model
from streamocr.stages.shapes.tensors import Shapes, Signature, Tensors

Precision = Literal["auto", "fp32", "fp16", "int8"]


@dataclass(frozen=True)
class DeviceOptions:
    """The settings that back ends read."""

    cache: Path
    streams: int | None = None
    threads: int | None = None
    precision: Precision = "auto"
    chip: str | None = None
    python: Path | None = None
    uint8_input: bool = False
    timeout: float = 60
    provider: str = "CPUExecutionProvider"
    provider_options: Mapping[str, str] = field(default_factory=dict)


class Slot(Protocol):
    """The buffers of one batch in flight: flat, and on the host."""

    @property
    def inputs(self) -> Tensors:
        """Large enough for the shapes last bound."""

    @property
    def outputs(self) -> Tensors:
        """What the last run gave."""

    def bind(self, shapes: Shapes) -> Shapes | None:
        """Set the next run's input shapes. Gives its output shapes, or None if only a run can tell.

        Called from any thread, while the lane may be running another slot.
        """

    def run(self) -> None:
        """Copy in, execute, copy out and synchronise. Called on the lane's thread."""

    def reported_shapes(self) -> Shapes:
        """The last run's output shapes, asked for only after `bind` gave None. Must not block."""


class Lane(Protocol):
    """One device stream on which a model runs. One thread opens, runs and closes it."""

    @property
    def signature(self) -> Signature:
        """What the loaded model takes. It wins over what the model was said to take."""

    def new_slot(self) -> Slot: ...

    def close(self) -> None:
        """Free the model and every slot. Nothing is running by then."""


class Device(Protocol):
    @property
    def description(self) -> str: ...

    @property
    def pixel_type(self) -> str:
        """The element type that graphs take here: "uint8" wherever possible, else "float32"."""

    @property
    def lanes(self) -> int:
        """How many lanes each model should get."""

    @property
    def accelerated(self) -> bool:
        """True if a new gear costs far more than padding does, so few large ones are best."""

    def convert(self, models: Sequence[Model]) -> Sequence[Model]:
        """The models in the form that runs here. Called before any of their lanes opens."""

    def open_lane(self, model: Model, number: int) -> Lane: ...

    def close(self) -> None:
        """Called after every lane has closed."""
