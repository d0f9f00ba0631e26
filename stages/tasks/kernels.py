"""Progressive scale expansion, for PSE and PAN detectors.

Their kernels are each line shrunk by several amounts. The smallest keep neighbouring lines apart,
and grow outwards through the larger ones to the whole of the text.
"""

import cv2
import numpy as np

from streamocr.stages.ocr.detection import upright
from streamocr.stages.ocr.geometry import Quad
from streamocr.stages.shapes.tensors import Array

SMALLEST_SEED = 5  # pixels


def grown_boxes(score: Array, kernels: Array, threshold: float) -> list[tuple[Quad, float]]:
    """Each line's quad on the maps, and its mean score."""
    text = score > threshold
    # The border keeps growth from running off one row and into the next.
    seeds, *masks = (
        np.pad(mask & text, 1) for mask in sorted([*(kernels > 0.5), text], key=np.count_nonzero)
    )
    _, labels, facts, _ = cv2.connectedComponentsWithStats(seeds.view(np.uint8), connectivity=4)
    labels[np.isin(labels, np.flatnonzero(facts[:, cv2.CC_STAT_AREA] < SMALLEST_SEED))] = 0
    for mask in masks:
        _grow(labels, mask)
    return _boxes(labels[1:-1, 1:-1], score)


def _grow(labels: Array, mask: Array) -> None:
    """Breadth first, so that a pixel between two lines goes to the nearer."""
    flat, allowed, width = labels.reshape(-1), mask.reshape(-1), labels.shape[1]
    front = np.flatnonzero(flat)
    while front.size:
        reached = []
        for step in (-width, -1, 1, width):
            able = front[allowed[front + step] & (flat[front + step] == 0)]
            flat[able + step] = flat[able]
            reached.append(able + step)
        front = np.concatenate(reached)


def _boxes(labels: Array, score: Array) -> list[tuple[Quad, float]]:
    rows, columns = np.nonzero(labels)
    order = np.argsort(labels[rows, columns], kind="stable")
    points = np.stack([columns, rows], axis=1)[order].astype(np.int32)
    starts = np.unique(labels[rows, columns][order], return_index=True)[1]
    found = []
    for line in np.split(points, starts)[1:]:
        (x, y), (width, height), angle = cv2.minAreaRect(line)
        mean = float(score[line[:, 1], line[:, 0]].mean())
        found.append((upright((x + 0.5, y + 0.5), width + 1, height + 1, angle), mean))
    return found
