"""What happens before and after the model. Both run on the pipeline's threads."""

import cv2
import numpy as np

LONG_SIDE = 640
BLURRED_BELOW = 100


def seen_size(picture: np.ndarray) -> tuple[int, int]:
    scale = min(LONG_SIDE / max(picture.shape[:2]), 1)
    return max(round(picture.shape[0] * scale), 3), max(round(picture.shape[1] * scale), 3)


def to_grey(picture: np.ndarray) -> dict[str, np.ndarray]:
    height, width = seen_size(picture)
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    return {"grey": cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA)[None]}


def to_sharpness(outputs: dict[str, np.ndarray], picture: np.ndarray) -> dict[str, object]:
    height, width = seen_size(picture)
    edges = outputs["edges"][0, : height - 2, : width - 2]  # the rest is the gear's padding
    sharpness = round(float(edges.var()), 1)
    return {"sharpness": sharpness, "blurred": sharpness < BLURRED_BELOW}
