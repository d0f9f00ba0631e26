"""The `streamocr` command."""

import io
import os
import signal
import sys
import warnings

from streamocr.pipeline.cli.process import importing, without_passwords
from streamocr.stages.errors import DeviceLostError, SetupError

__all__ = ["main"]


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that cleanup runs
    # Pieces this large go back to the system when freed. Each thread would keep smaller ones.
    os.environ.setdefault("PILLOW_BLOCK_SIZE", "64m")
    with importing():
        from streamocr.pipeline.cli.commands import app
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    warnings.filterwarnings("ignore", module=r"PIL\.")  # of odd tags, and sizes within our limit
    try:
        app()
    except (SetupError, DeviceLostError, OSError) as error:
        from streamocr.pipeline.cli.display import complain

        complain(*without_passwords(str(error)).split("\n"))
        sys.exit(2)
