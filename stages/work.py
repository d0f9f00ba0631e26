"""What passes from stage to stage: one type for each hop."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from streamocr.stages.devices.protocol import Slot
from streamocr.stages.shapes.gearbox import AnyGear, Layout, Tile
from streamocr.stages.shapes.tensors import Shapes, Tensors
from streamocr.stages.task import Part, Sample, TensorSample


@dataclass(eq=False, slots=True)
class Submission:
    """A few requests from one caller. `wanted` ends when it is settled or its caller leaves."""

    requests: Sequence[Any]
    results: dict[int, Any] = field(default_factory=dict)
    error: Exception | None = None
    wanted: bool = True

    @property
    def submissions(self) -> Sequence["Submission"]:
        return [self]


@dataclass(slots=True)
class Sampled:
    submission: Submission
    samples: Sequence[Sample | TensorSample]

    @property
    def submissions(self) -> Sequence[Submission]:
        return [self.submission]


@dataclass(eq=False, slots=True)
class Assembly:
    """One request, gathering its parts from the batches that its tiles went into."""

    submission: Submission
    index: int
    sample: Sample | TensorSample
    layout: Layout
    parts: list[Part] = field(default_factory=list)
    lock: threading.Lock = field(default_factory=threading.Lock)


@dataclass(slots=True)
class Batch:
    gear: AnyGear
    rows: Sequence[tuple[Assembly, Tile]]

    @property
    def submissions(self) -> Sequence[Submission]:
        return [assembly.submission for assembly, _ in self.rows]


@dataclass(slots=True)
class Assigned:
    """A batch that holds a slot, as it does from here on."""

    batch: Batch
    slot: Slot

    @property
    def submissions(self) -> Sequence[Submission]:
        return self.batch.submissions


@dataclass(slots=True)
class Bound(Assigned):
    noted_shapes: Shapes | None


class Completion(Protocol):
    @property
    def error(self) -> BaseException | None: ...

    async def wait(self) -> None: ...


@dataclass(slots=True)
class Running(Bound):
    completion: Completion


@dataclass(slots=True)
class Resolved(Assigned):
    outputs: Tensors


Work = Submission | Sampled | Batch | Assigned
