"""The contract between the stages and a back end.

Every call may block, so none but `reported_shapes` is made on the event loop. Raise
`DeviceLostError` when the device can run nothing more; any other error fails one batch.
"""

from typing import Protocol

from stages.models.model import Model
from stages.shapes.gears import Gear
from stages.shapes.tensors import Array, Shapes, Tensors


class Slot(Protocol):
    """The buffers of one batch in flight: flat, on the host, and sized for the largest gear."""

    @property
    def input(self) -> Array: ...

    @property
    def outputs(self) -> Tensors: ...

    def bind(self, gear: Gear) -> Shapes | None:
        """Choose the next run's gear. Gives its output shapes, or None if only a run can tell.

        Called from any thread, while the lane may be running another slot.
        """

    def run(self) -> None:
        """Copy in, execute, copy out and synchronise. Called on the lane's thread."""

    def reported_shapes(self) -> Shapes:
        """The last run's output shapes, asked for only after `bind` gave None. Must not block."""


class Lane(Protocol):
    """One device stream with its own load of a model. One thread opens, runs and closes it."""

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

    def open_lane(self, model: Model) -> Lane: ...

    def close(self) -> None:
        """Called after every lane has closed."""
