"""Static AIPP: the device's own conversion of NHWC bytes to the graph's input."""

import numpy as np

CHANNELS = {"RGB888_U8": 3, "YUV400_U8": 1}


def preprocess(pixels: np.ndarray, config: dict, channels_first: bool) -> np.ndarray:
    def values(name: str, default: float = 0) -> np.ndarray:
        each = [config.get(f"{name}{channel}", default) for channel in range(pixels.shape[3])]
        return np.array(each, np.float32)

    if config.get("crop"):
        top, left = config.get("load_start_pos_h", 0), config.get("load_start_pos_w", 0)
        pixels = pixels[:, top : top + config["crop_size_h"], left : left + config["crop_size_w"]]
    result = pixels[..., ::-1] if config.get("rbuv_swap_switch") else pixels
    if config.get("csc_switch"):
        matrix = np.stack([values(f"matrix_r{row}c") for row in range(pixels.shape[3])])
        result = (result - values("input_bias_")) @ matrix.T / 256 + values("output_bias_")
        result = result.clip(0, 255)
    result = (result - values("mean_chn_") - values("min_chn_")) * values("var_reci_chn_", 1)
    result = np.pad(result, [(0, 0), *padding(config), (0, 0)])
    return result.transpose(0, 3, 1, 2) if channels_first else result


def padding(config: dict) -> list[list[int]]:
    return [
        [config.get(f"{side}_padding_size", 0) if config.get("padding") else 0 for side in sides]
        for sides in (("top", "bottom"), ("left", "right"))
    ]
