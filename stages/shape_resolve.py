"""Stage 5: after a clean completion, view each output in its true shape."""

from streamocr.stages.shapes.tensors import view
from streamocr.stages.work import Resolved, Running


def shape_resolve(finished: Running) -> Resolved:
    if finished.completion.error:  # the buffers hold junk
        raise finished.completion.error
    slot = finished.slot
    shapes = finished.noted_shapes or slot.reported_shapes()
    outputs = {name: view(buffer, shapes[name]) for name, buffer in slot.outputs.items()}
    return Resolved(finished.batch, slot, outputs)
