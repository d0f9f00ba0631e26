"""The arithmetic of quantisation: which integers stand for activations and for weights."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from streamocr.stages.shapes.tensors import Array

LEVELS = 256
# Without VNNI, x86 adds pairs of products in 16 bits, which weights of 8 bits would overflow.
# Seven bits everywhere also give every processor the same model.
LARGEST_WEIGHT = 63
# A narrow channel gets finer steps, but its weights shrink to match and so round worse. This
# shares the error between the two: 0 gives all channels one step, and 1 gives each its own.
OWN_SHARE = 0.7
DAMPING = 0.02


class Code(NamedTuple):
    """In each channel, the integer n stands for `origin + n * step`. They start at `first`."""

    origin: Array
    step: Array
    first: int

    @classmethod
    def covering(cls, low: Array, high: Array, *, padded: bool) -> Self:
        """Where a convolution pads with the integer 0, that must stand for the value 0."""
        if padded and low.min() < 0:
            step = 2 * _roomy(np.maximum(high, -low)) / (LEVELS - 1)
            return cls(np.zeros_like(low), step, -LEVELS // 2)
        below, above = _roomy(-low), _roomy(high)
        return cls(-below, (below + above).clip(1e-6) / (LEVELS - 1), 0)


def _roomy(reaches: Array) -> Array:
    """A channel that the calibration never stirred may wake on a real picture."""
    roomy: Array = OWN_SHARE * reaches + (1 - OWN_SHARE) * reaches.max()
    return roomy


@dataclass
class Moments:
    """Running sums over the patches that a convolution is applied to."""

    count: int
    sums: Array
    products: Array

    @classmethod
    def empty(cls, size: int) -> Self:
        return cls(0, np.zeros(size), np.zeros((size, size)))

    def add(self, patches: Array) -> None:
        self.count += len(patches)
        self.sums += patches.sum(axis=0)
        self.products += patches.T @ patches


class Rounded(NamedTuple):
    """`scales * (weights @ integers) + bias` stands for the float convolution."""

    weights: Array
    scales: Array
    bias: Array


def rounded(kernel: Array, code: Code, seen: Moments) -> Rounded:
    origin, step = (np.repeat(it, kernel[0, 0].size) for it in (code.origin, code.step))
    mean = seen.sums / seen.count
    covariance = (seen.products / seen.count - np.outer(mean, mean)) / np.outer(step, step)
    matrix = kernel.reshape(len(kernel), -1)
    scales = np.abs(matrix * step).max(axis=1).clip(1e-12) / LARGEST_WEIGHT
    weights = _compensated(matrix * step / scales[:, None], covariance)
    bias = matrix @ mean - scales * (weights @ ((mean - origin) / step))  # keeps the mean exact
    return Rounded(weights.astype(np.int8).reshape(kernel.shape), scales, bias)


def _compensated(weights: Array, covariance: Array) -> Array:
    """Rounds one input's weights at a time, and lets the later ones make up for it (GPTQ)."""
    floor = DAMPING * np.diag(covariance).mean() + 1e-6
    spread = np.linalg.cholesky(np.linalg.inv(covariance + floor * np.eye(len(covariance))))
    spread = spread.astype(np.float32)
    columns = np.array(weights.T, np.float32, order="C")
    errors = np.empty_like(columns)
    for at, column in enumerate(columns):
        wanted = column - spread[at, :at] @ errors[:at]
        column[:] = np.rint(wanted).clip(-LARGEST_WEIGHT, LARGEST_WEIGHT)
        errors[at] = (wanted - column) / spread[at, at]
    return columns.T
