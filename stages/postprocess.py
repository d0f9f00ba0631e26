"""Stage 6: decode each request whose last tile is in, while its slot is still held."""

from typing import Any

from streamocr.stages.task import Part, Task
from streamocr.stages.work import Assembly, Resolved, Submission


def postprocess(task: Task[Any, Any], resolved: Resolved) -> list[Submission]:
    """Gives the submissions that now have all of their results, or an error."""
    finished = []
    for row, (assembly, tile) in enumerate(resolved.batch.rows):
        outputs = {name: resolved.batch.gear.row(it, row) for name, it in resolved.outputs.items()}
        if len(assembly.layout.tiles) > 1:  # it may have to outlast the slot
            outputs = {name: tensor.copy() for name, tensor in outputs.items()}
        with assembly.lock:
            assembly.parts.append(Part(tile, outputs))
            complete = len(assembly.parts) == len(assembly.layout.tiles)
        submission = assembly.submission
        if complete and submission.wanted:
            _decode(task, assembly)
            if submission.error or len(submission.results) == len(submission.requests):
                finished.append(submission)
    return finished


def _decode(task: Task[Any, Any], assembly: Assembly) -> None:
    submission, index = assembly.submission, assembly.index
    parts = sorted(assembly.parts, key=lambda part: part.tile)
    try:
        submission.results[index] = task.decode(submission.requests[index], assembly.layout, parts)
    except Exception as error:  # must not fail the others in the batch
        submission.error = error
