"""What NVIDIA's driver says of itself. Asking it works alike on Linux, WSL2 and Windows."""

import ctypes
import sys
from typing import NamedTuple

from streamocr.stages.errors import SetupError

OLDEST_DRIVER = {12: 525, 13: 580}  # by CUDA's major version


class Driver(NamedTuple):
    cards: int = 0
    cuda: int = 0
    """The newest major version of CUDA that it runs."""


def driver() -> Driver:
    try:
        library = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return Driver()
    cards, version = ctypes.c_int(), ctypes.c_int()
    if library.cuInit(0) or library.cuDeviceGetCount(ctypes.pointer(cards)):
        return Driver()
    library.cuDriverGetVersion(ctypes.pointer(version))
    return Driver(cards.value, version.value // 1000)


def check_driver(built_for: str) -> None:
    """`built_for` is ONNX Runtime's version of CUDA, such as 13.0, or empty if it does not say."""
    found, needed = driver(), int(built_for.partition(".")[0] or 0)
    if not found.cards:
        raise SetupError("no NVIDIA card is found, or its driver is not installed")
    if found.cuda < needed:
        wanted = f"driver {OLDEST_DRIVER[needed]}" if needed in OLDEST_DRIVER else "a newer driver"
        raise SetupError(
            f"ONNX Runtime is built for CUDA {needed} and needs {wanted}, but this one is for CUDA"
            f" {found.cuda}. Update it, install 'onnxruntime-gpu[cuda,cudnn]<1.27', which is for"
            " CUDA 12, or pass --device cpu"
        )
