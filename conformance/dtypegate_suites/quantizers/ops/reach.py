"""The reach of a scale: the largest value that can be represented under it."""

from __future__ import annotations

import numpy as np

from dtypegate_suites.quantizers.by_values.reading import Reading


def reach_of(reading: Reading) -> float:
    """The value of the largest code, under the tensor's scale or the largest block scale."""
    format, quantized = reading.tiling.format, reading.quantized
    assert quantized is not None
    if format.two_level:
        return float(quantized.tensor_factor(np.float64) * format.full_range)
    return float(np.abs(quantized.steps(np.float64)).max() * format.element.max)
