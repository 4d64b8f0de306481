"""The conventions of a cast to the nearest code: ties, the sign of zero, and where it clamps."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dtypegate_suites.oracle.elements import Array, neighbours, with_zeros_and_nan
from dtypegate_suites.oracle.formats import ElementFormat

#: Whether a tie goes to the greater neighbour, from the value and the code of the lesser.
TIES: dict[str, Callable[[Array, Array], Any]] = {
    "even": lambda values, below: below % 2 != 0,
    "away": lambda values, below: values > 0,
    "zero": lambda values, below: values < 0,
    "up": lambda values, below: True,
    "down": lambda values, below: False,
    "odd": lambda values, below: below % 2 == 0,
}
#: Whether a value that becomes zero gets the code of -0.
ZERO_SIGNS: dict[str, Callable[[Array], Any]] = {
    "kept": np.signbit,
    "below-zero": lambda values: values < 0,
    "not-above-zero": lambda values: values <= 0,
    "dropped": lambda values: np.zeros(values.shape, bool),
}


@dataclass(frozen=True)
class Rounding:
    ties: str = "even"
    zero_sign: str = "kept"
    #: The largest magnitude, where that is less than the format's.
    limit: float | None = None

    def __call__(self, values: Array, element: ElementFormat) -> Array:
        if self.limit is not None:
            values = np.clip(values, -self.limit, self.limit)
        down, up = neighbours(values, element)
        codes = np.where(TIES[self.ties](values, down), up, down)
        return with_zeros_and_nan(codes, values, element, ZERO_SIGNS[self.zero_sign](values))

    def to_integers(self, values: Array) -> Array:
        below = np.floor(values)
        at_a_tie = below + TIES[self.ties](values, below)
        return np.where(np.abs(values - np.trunc(values)) == 0.5, at_a_tie, np.rint(values))
