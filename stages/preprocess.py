"""Stage 1: turn each request into pixels or tensors, and say what size they want."""

from typing import Any

from stages.task import Task
from stages.work import Job, Sampled


def preprocess(task: Task[Any, Any], job: Job) -> Sampled:
    return Sampled(job, [task.sample(request) for request in job.requests])
