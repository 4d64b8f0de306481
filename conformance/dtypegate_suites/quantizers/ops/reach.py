"""How far a tensor's scale reaches."""

from __future__ import annotations

import numpy as np

from dtypegate_suites.quantizers.by_values.reading import Reading


def reach_of(reading: Reading) -> float:
    """What the largest code stands for under the tensor's scale, or under its largest."""
    format, quantized = reading.tiling.format, reading.quantized
    assert quantized is not None
    if format.two_level:
        return float(quantized.tensor_factor(np.float64) * format.full_range)
    return float(np.abs(quantized.steps(np.float64)).max() * format.element.max)
