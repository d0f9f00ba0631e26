"""OpenVINO on the CPU."""

import os

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # read on import

from streamocr.stages.devices.openvino.device import OpenVinoDevice

__all__ = ["OpenVinoDevice"]
