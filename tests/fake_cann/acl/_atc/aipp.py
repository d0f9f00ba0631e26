"""Reads and checks the AIPP file of `--insert_op_conf`."""

import json
import re
from pathlib import Path

from .._core.aipp import CHANNELS, padding
from .errors import require
from .gears import Plan


def read_configs(path: str, plan: Plan, input_names: list[str]) -> dict[str, dict]:
    require(plan.mode != "dims", "--insert_op_conf (AIPP) excludes --dynamic_dims")
    text = re.sub(r"#.*", "", Path(path).read_text())
    blocks = re.findall(r"aipp_op\s*\{([^{}]*)\}", text)
    require(blocks, f"{path} holds no aipp_op {{ ... }}")
    configs = {}
    for block in blocks:
        config = {key: _value(value) for key, value in re.findall(r"(\w+)\s*:\s*(\S+)", block)}
        rank = config.get("related_input_rank", 0)
        require(rank in range(len(input_names)), f"AIPP: there is no input {rank}")
        name = config.get("related_input_name", input_names[rank])
        require(name in input_names, f"AIPP: there is no input {name!r}")
        _check(config, plan, plan.dims()[name])
        configs[name] = config
    return configs


def client_dims(dims: list[int], config: dict, layout: str) -> list[int]:
    """The NHWC picture that the client supplies for a graph input of these dims."""
    batch, height, width, channels = _channels_last(dims, layout)
    height = config.get("src_image_size_h") or height
    return [batch, height, config.get("src_image_size_w") or width, channels]


def _channels_last(dims: list[int], layout: str) -> list[int]:
    return dims if layout == "NHWC" else [dims[0], dims[2], dims[3], dims[1]]


def _value(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _check(config: dict, plan: Plan, dims: list[int]) -> None:
    require(config.get("aipp_mode") == "static", "AIPP: only aipp_mode static is emulated")
    require(config.get("input_format") in CHANNELS, f"AIPP: only {list(CHANNELS)} are emulated")
    require(len(dims) == 4 and plan.format in ("NCHW", "NHWC"), "AIPP needs an NCHW or NHWC input")
    require(plan.mode != "range" or -1 not in dims, "static AIPP is not allowed on a ranged input")
    _, height, width, channels = _channels_last(dims, plan.format)
    require(
        channels == CHANNELS[config["input_format"]], f"AIPP: the input has {channels} channels"
    )
    if plan.mode == "image":
        fixed = [key for key in config if re.fullmatch("crop|padding|src_image_size_.", key)]
        message = "AIPP with --dynamic_image_size needs crop and padding off and source sizes of 0"
        require(not any(config[key] for key in fixed), message)
        return
    source = client_dims(dims, config, plan.format)[1:3]
    kept = [config.get(f"crop_size_{axis}", 0) for axis in "hw"] if config.get("crop") else source
    made = [size + sum(sides) for size, sides in zip(kept, padding(config), strict=True)]
    require(made == [height, width], f"AIPP makes {made}, and the input is {[height, width]}")
