"""Whatever goes wrong with one input costs only that input."""

import logging

from streamocr.pipeline.engine.concurrency import first_cause
from streamocr.stages.errors import DeviceLostError, InputError, SetupError, host_fault

log = logging.getLogger("streamocr")


def as_fault(failure: Exception, name: str) -> InputError:
    """Raises what stops the whole pipeline."""
    error = first_cause(failure)
    if isinstance(error, DeviceLostError | SetupError):
        raise error
    if fault := host_fault(error):
        return fault
    if isinstance(error, InputError):
        return error
    log.debug("reading %r failed", name, exc_info=error)
    return InputError(f"{type(error).__name__}: {error}", "failed")
