"""Stage 6: decode each request whose last tile is in, while its slot is still held."""

from typing import Any

from stages.task import Part, Task
from stages.work import Assembly, Resolved


def postprocess(task: Task[Any, Any], resolved: Resolved) -> list[tuple[Assembly, Any]]:
    """Gives finished requests with their results. An exception stands in for a failed result."""
    finished = []
    for row, (assembly, tile) in enumerate(resolved.batch.rows):
        outputs = {name: resolved.batch.gear.row(it, row) for name, it in resolved.outputs.items()}
        if len(assembly.layout.tiles) > 1:  # it may have to outlast the slot
            outputs = {name: tensor.copy() for name, tensor in outputs.items()}
        with assembly.lock:
            assembly.parts.append(Part(tile, outputs))
            complete = len(assembly.parts) == len(assembly.layout.tiles)
        if complete and assembly.job.wanted:
            finished.append((assembly, _decode(task, assembly)))
    return finished


def _decode(task: Task[Any, Any], assembly: Assembly) -> Any:
    parts = sorted(assembly.parts, key=lambda part: part.tile)
    try:
        return task.decode(assembly.job.requests[assembly.index], assembly.layout, parts)
    except Exception as error:  # must not fail the other jobs of the batch
        return error
