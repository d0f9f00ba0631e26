"""The emulator's `.om` file: a JSON header, then the ONNX graph."""

import json
import platform
import struct

from . import codes
from .checks import AclError
from .settings import Settings

MAGIC = b"IMOD-fake-cann\0\0"
PREFIX = struct.Struct(f"<{len(MAGIC)}sQQ")


def pack(header: dict, graph: bytes = b"") -> bytes:
    text = json.dumps(header).encode()
    return PREFIX.pack(MAGIC, len(text), len(graph)) + text + graph


def unpack(data: bytes, settings: Settings) -> tuple[dict, bytes]:
    if len(data) < PREFIX.size or not data.startswith(MAGIC):
        raise AclError(codes.INVALID_FILE, "this is not an .om file")
    _, header_size, graph_size = PREFIX.unpack_from(data)
    graph_start = PREFIX.size + header_size
    if len(data) != graph_start + graph_size:
        raise AclError(codes.GE_EXEC_MODEL_DATA_SIZE_INVALID, "the .om file has the wrong length")
    try:
        header = json.loads(data[PREFIX.size : graph_start])
    except ValueError as error:
        raise AclError(codes.GE_LOAD_MODEL, "the .om file is damaged") from error
    _check_runs_here(header, settings)
    return header, data[graph_start:]


def this_host() -> str:
    return f"linux_{platform.machine()}"


def _check_runs_here(header: dict, settings: Settings) -> None:
    if header["soc"] != settings.soc:
        problem = f"for {header['soc']}, and this chip is {settings.soc}"
    elif header["version"] > settings.version:
        problem = f"by CANN {header['version']}, and this is CANN {settings.version}"
    elif header.get("host") not in (None, this_host()):
        problem = f"for a {header['host']} host, and this is {this_host()}"
    else:
        return
    raise AclError(codes.GE_LOAD_MODEL, f"the .om file was built {problem}")
