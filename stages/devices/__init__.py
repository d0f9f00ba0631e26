"""Back ends. Each is one file, imported when it is chosen."""

from pathlib import Path

from stages.devices.protocol import Device
from stages.errors import SetupError


def open_device(name: str, *, streams: int | None, threads: int | None, cache: Path) -> Device:
    if name not in ("auto", "cpu"):
        raise SetupError(f"there is no back end for device '{name}'; use --device cpu")
    from stages.devices.openvino import OpenVinoDevice

    return OpenVinoDevice(streams, threads, cache / "openvino")
