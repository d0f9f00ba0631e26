"""What passes from stage to stage: one type for each hop."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from stages.devices.protocol import Slot
from stages.shapes.gears import Gear, Layout, Tile
from stages.shapes.tensors import Shapes, Tensors
from stages.task import Part, Sample


@dataclass(eq=False, slots=True)
class Job:
    """A few requests from one caller. `wanted` ends when it is settled or its caller leaves."""

    requests: Sequence[Any]
    results: dict[int, Any] = field(default_factory=dict)
    error: Exception | None = None
    wanted: bool = True


@dataclass(frozen=True, slots=True)
class Sampled:
    job: Job
    samples: Sequence[Sample]


@dataclass(eq=False, slots=True)
class Assembly:
    """One request of a job, gathering its parts from the batches that its tiles went into."""

    job: Job
    index: int
    sample: Sample
    layout: Layout
    parts: list[Part] = field(default_factory=list)
    lock: threading.Lock = field(default_factory=threading.Lock)


@dataclass(frozen=True, slots=True)
class Batch:
    gear: Gear
    rows: Sequence[tuple[Assembly, Tile]]


@dataclass(frozen=True, slots=True)
class Seated:
    batch: Batch
    slot: Slot


@dataclass(frozen=True, slots=True)
class Bound:
    batch: Batch
    slot: Slot
    noted_shapes: Shapes | None


@dataclass(frozen=True, slots=True)
class Running:
    batch: Batch
    slot: Slot
    noted_shapes: Shapes | None
    completion: Future[None]


@dataclass(frozen=True, slots=True)
class Resolved:
    batch: Batch
    slot: Slot
    outputs: Tensors


InSlot = Seated | Bound | Running | Resolved
Work = Job | Sampled | Batch | InSlot


def jobs_of(work: Work) -> list[Job]:
    if isinstance(work, Job):
        return [work]
    if isinstance(work, Sampled):
        return [work.job]
    batch = work if isinstance(work, Batch) else work.batch
    return [assembly.job for assembly, _ in batch.rows]
