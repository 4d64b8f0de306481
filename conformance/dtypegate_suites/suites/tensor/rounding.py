"""How far a quantized tensor's values may be from those of its plain twin."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor


class Norm(NamedTuple):
    name: str
    #: Source over `{0}`, a float64 tensor.
    source: str
    #: The errors of two correct roundings of similar data differ by less than this factor.
    margin: float
    #: The error of a coarse 4-bit format, as a share of the values.
    coarsest: float

    def __call__(self, tensor: Tensor) -> float:
        return float(eval(self.source.format("it"), {"it": tensor.double()}))


LARGEST = Norm("largest error", "{0}.abs().max()", 2.0, 0.25)
RMS = Norm("root-mean-square error", "{0}.square().mean().sqrt()", 1.3, 0.3)
_NORMS = (LARGEST, RMS)


class Rounding:
    """The error that quantizing adds, as measured on the subject itself."""

    def __init__(self, round_trip: Callable[[Tensor], Tensor], x: Tensor) -> None:
        self._round_trip, self._dtype = round_trip, x.dtype
        first = round_trip(x).double()
        # A kernel that computes something before it quantizes cannot be measured that way.
        self._is_measured = first.shape == x.shape and RMS(first - x) < RMS.coarsest * RMS(x)
        self._sizes = {norm: norm(first) for norm in _NORMS}
        self._shares = {
            norm: norm(first - x) / norm(first) if self._is_measured else norm.coarsest
            for norm in _NORMS
        }

    def limits(self, wanted: Tensor, before: Tensor, eps: float) -> dict[Norm, float]:
        """The error allowed after a write, whether it chose new scales or kept the old ones."""
        shares = {
            norm: share * max(norm(wanted), norm(before), self._sizes[norm])
            for norm, share in self._shares.items()
        }
        if (fresh := self._fresh_error(wanted)) is None:
            errors = dict.fromkeys(_NORMS, shares[LARGEST])
        else:
            errors = {norm: max(shares[norm], norm(fresh)) for norm in _NORMS}
        return {norm: norm.margin * error + eps * norm(wanted) for norm, error in errors.items()}

    def _fresh_error(self, wanted: Tensor) -> Tensor | None:
        if self._is_measured:
            with contextlib.suppress(Exception):  # the subject need not take this shape
                matrix = wanted.reshape(-1, wanted.shape[-1]).to(self._dtype, copy=True)
                error = self._round_trip(matrix).double() - matrix
                return error if torch.isfinite(error).all() else None
        return None
