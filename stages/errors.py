"""The one exception tree."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

HOST = "host"  # the code of a fault that says nothing about the input
HOST_ERRNOS = {
    *(errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN, errno.ENOSPC, errno.EDQUOT),
    *(errno.EIO, errno.ENODEV, errno.ESTALE, errno.ENOTCONN, errno.ETIMEDOUT),
    *(errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.ENETDOWN, errno.ENETUNREACH),
}
# From threading, OpenCV, C++ and the loader of libraries, which give no number.
HOST_WORDS = ("can't start new thread", "Insufficient memory", "bad_alloc", "Too many open files")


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
    except Exception as error:
        if fault := host_fault(error):
            raise fault from error
        if isinstance(error, InputError):
            raise
        if isinstance(error, FileNotFoundError):
            raise InputError("no such file", "not_found") from error
        raise InputError(_said(error)) from error


def host_fault(error: BaseException | None) -> InputError | None:
    """If the machine is behind it: descriptors, memory, a disk, a share or the device."""
    if error is None or (isinstance(error, InputError) and error.code == HOST):
        return error
    if isinstance(error, MemoryError):
        return InputError("there is not enough memory", HOST)
    short = not isinstance(error, StreamOCRError) and any(it in _said(error) for it in HOST_WORDS)
    if short or isinstance(error, DeviceError) or getattr(error, "errno", None) in HOST_ERRNOS:
        return InputError(_said(error), HOST)
    return host_fault(error.__cause__)


def _said(error: BaseException) -> str:
    return getattr(error, "strerror", None) or str(error) or repr(error)
