"""Back ends. Each is imported when it is chosen."""

import platform
import re
from dataclasses import replace
from importlib import metadata, util

import cv2

from streamocr.stages.devices.cuda import driver
from streamocr.stages.devices.protocol import Device, DeviceOptions
from streamocr.stages.errors import SetupError

X86 = ("x86_64", "amd64")
CV_CPU_AVX2 = 11
NAMES = "auto, cpu, onnxruntime, cuda[:N,...] or ascend[:N,...]"


def open_device(name: str, options: DeviceOptions) -> Device:
    kind, cards = parse_device(_found() if name == "auto" else name)
    if kind == "cpu" and (obstacle := _obstacle_to_openvino()):
        if not util.find_spec("onnxruntime"):
            raise SetupError(
                f"{obstacle}; install streamocr's `onnxruntime` extra to run without it"
            )
        if options.precision == "int8":
            raise SetupError(f"precision int8 needs OpenVINO, and {obstacle}")
        kind, options = "onnxruntime", replace(options, provider=DeviceOptions.provider)
    if kind == "cpu":
        from streamocr.stages.devices.openvino import OpenVinoDevice

        return OpenVinoDevice(options)
    if options.precision == "int8":
        raise SetupError(f"precision int8 is for --device cpu; {kind} takes fp16 or fp32")
    if kind == "ascend":
        from streamocr.stages.devices.ascend.device import AscendDevice

        return AscendDevice(cards, options)
    from streamocr.stages.devices.onnxruntime import CUDA, OnnxRuntimeDevice

    return OnnxRuntimeDevice(CUDA if kind == "cuda" else options.provider, cards, options)


def parse_device(name: str) -> tuple[str, list[int]]:
    """The kind of device, and the numbers of its cards."""
    card = "[0-9]{1,4}"
    if not re.fullmatch(f"cpu|onnxruntime|(cuda|ascend)(:{card}(,{card})*)?", name):
        raise SetupError(f"there is no back end for device '{name}'; use {NAMES}")
    kind, _, numbers = name.partition(":")
    return kind, list(dict.fromkeys(map(int, (numbers or "0").split(","))))


def _found() -> str:
    if util.find_spec("acl"):
        from streamocr.stages.devices.ascend.runtime import card_count

        if card_count():
            return "ascend"
    if any(metadata.distributions(name="onnxruntime-gpu")) and driver().cards:
        return "cuda"
    return "cpu"


def _obstacle_to_openvino() -> str | None:
    """Without AVX2 it would end the process with an illegal instruction."""
    if platform.machine().lower() in X86 and not cv2.checkHardwareSupport(CV_CPU_AVX2):
        return "OpenVINO needs a processor with AVX2, which this one lacks or hides"
    return None if util.find_spec("openvino") else "OpenVINO is not installed"
