"""What passes from stage to stage: one type for each hop."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from stages.devices.protocol import Slot
from stages.shapes.gearbox import AnyGear, Layout, Tile
from stages.shapes.tensors import Shapes, Tensors
from stages.task import Part, Sample, TensorSample


@dataclass(eq=False, slots=True)
class Job:
    """A few requests from one caller. `wanted` ends when it is settled or its caller leaves."""

    requests: Sequence[Any]
    results: dict[int, Any] = field(default_factory=dict)
    error: Exception | None = None
    wanted: bool = True

    @property
    def jobs(self) -> Sequence["Job"]:
        return [self]


@dataclass(slots=True)
class Sampled:
    job: Job
    samples: Sequence[Sample | TensorSample]

    @property
    def jobs(self) -> Sequence[Job]:
        return [self.job]

    @property
    def wanted(self) -> bool:
        return self.job.wanted


@dataclass(eq=False, slots=True)
class Assembly:
    """One request of a job, gathering its parts from the batches that its tiles went into."""

    job: Job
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
    def jobs(self) -> Sequence[Job]:
        return [assembly.job for assembly, _ in self.rows]

    @property
    def wanted(self) -> bool:
        return self.rows[0][0].job.wanted or any(job.wanted for job in self.jobs)


@dataclass(slots=True)
class Seated:
    """A batch that holds a slot, as it does from here on."""

    batch: Batch
    slot: Slot

    @property
    def jobs(self) -> Sequence[Job]:
        return self.batch.jobs

    @property
    def wanted(self) -> bool:
        return self.batch.wanted


@dataclass(slots=True)
class Bound(Seated):
    noted_shapes: Shapes | None


class Completion(Protocol):
    @property
    def error(self) -> BaseException | None: ...

    async def wait(self) -> None: ...


@dataclass(slots=True)
class Running(Bound):
    completion: Completion


@dataclass(slots=True)
class Resolved(Seated):
    outputs: Tensors


Work = Job | Sampled | Batch | Seated
