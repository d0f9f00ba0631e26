"""What the routes answer with, beside records and hits."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from streamocr import Open, Span, Stats
from streamocr.pipeline.records import LANGUAGE
from streamocr.pipeline.sources.progress import Progress
from streamocr.pipeline.store.jobs import Job, Kind, State


@dataclass(frozen=True)
class JobView:
    id: str
    state: State
    source: str
    kind: Kind
    progress: float | None
    """From 0 to 1. None while the length is not known."""
    done: float
    total: float | None
    unit: str | None
    records: int
    error: str | None
    warning: str | None
    """That some text is in another script. It does not fail the job."""
    has_original: bool
    """Whether its file is kept, which a `pdf` needs."""
    created: datetime
    ended: datetime | None

    @classmethod
    def of(cls, job: Job, now: Progress | None = None) -> Self:
        done, total, unit = (
            (now.done, now.total, now.unit) if now else (job.done, job.total, job.unit)
        )
        share = min(done / total, 1) if total else 0 if job.state == "queued" else None
        return cls(
            *(job.id, job.state, job.source, job.spec.kind),
            progress=1 if job.state == "done" else share,
            done=done,
            total=total,
            unit=unit,
            records=job.records,
            error=None if job.error_code == LANGUAGE else job.error,
            warning=job.error if job.error_code == LANGUAGE else None,
            has_original=job.spec.kind == "file" or job.spec.keep_upload,
            created=datetime.fromtimestamp(job.created, UTC),
            ended=datetime.fromtimestamp(job.ended, UTC) if job.ended else None,
        )


@dataclass(frozen=True)
class CameraView:
    source: str
    job: str
    connected: bool
    problem: str | None
    lag: float
    dropped: int
    showing: list[Open]
    """The lines on screen now."""
    recent: list[Span]
    """The last few that have left it, the latest first."""


@dataclass(frozen=True)
class Status:
    problem: str | None
    """What `/readyz` would say."""
    uptime: float
    jobs: dict[str, int]
    stats: Stats
