"""The one exception tree."""

from collections.abc import Iterator
from contextlib import contextmanager


class StreamOCRError(Exception):
    """Base of every error that streamocr raises."""


class SetupError(StreamOCRError):
    """The pipeline cannot start, or is used while it is not open."""


class ConfigError(SetupError):
    """A setting is unknown or has a wrong value."""


class ModelError(SetupError):
    """A model is missing, damaged or of the wrong kind."""


class DeviceError(StreamOCRError):
    """The device failed one piece of work, and goes on with the rest."""


class DeviceLostError(StreamOCRError):
    """The device can run nothing more. The pipeline stops."""


class InputError(StreamOCRError):
    """One input failed and the others go on. `code` is that of its `error` record."""

    def __init__(self, message: str, code: str = "unreadable") -> None:
        super().__init__(message)
        self.code = code


@contextmanager
def as_device_error() -> Iterator[None]:
    """The exceptions of OpenVINO, ONNX Runtime and other back ends share no base."""
    try:
        yield
    except StreamOCRError:
        raise
    except Exception as error:
        raise DeviceError(str(error).strip() or repr(error)) from error


@contextmanager
def as_input_error() -> Iterator[None]:
    """Decoders raise all manner of exceptions for damaged files."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError("no such file", "not_found") from error
    except Exception as error:
        raise InputError(getattr(error, "strerror", None) or str(error) or repr(error)) from error
