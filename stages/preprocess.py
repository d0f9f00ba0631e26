"""Stage 1: turn each request into pixels or tensors, and say what size they want."""

from typing import Any

from streamocr.stages.task import Task
from streamocr.stages.work import Sampled, Submission


def preprocess(task: Task[Any, Any], submission: Submission) -> Sampled:
    return Sampled(submission, [task.sample(request) for request in submission.requests])
