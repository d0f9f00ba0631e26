"""Stage 6: copy results out of the slot, and decode each request whose last tile is in."""

from typing import Any

from stages.task import Part, Task
from stages.work import Assembly, Resolved


def postprocess(task: Task[Any, Any], resolved: Resolved) -> list[tuple[Assembly, Any]]:
    """Gives finished requests with their results. An exception stands in for a failed result."""
    finished = []
    for row, (assembly, tile) in enumerate(resolved.batch.rows):
        part = Part(tile, {name: tensor[row].copy() for name, tensor in resolved.outputs.items()})
        with assembly.lock:
            assembly.parts.append(part)
            complete = len(assembly.parts) == len(assembly.layout.tiles)
        if complete and assembly.job.wanted:
            finished.append((assembly, _decode(task, assembly)))
    return finished


def _decode(task: Task[Any, Any], assembly: Assembly) -> Any:
    parts = sorted(assembly.parts, key=lambda part: part.tile)
    try:
        return task.decode(assembly.job.requests[assembly.index], assembly.layout.size, parts)
    except Exception as error:  # must not fail the other jobs of the batch
        return error
