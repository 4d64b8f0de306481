"""What a producer's result should decode to, and how much error its arithmetic may add."""

from __future__ import annotations

from typing import Any

import numpy as np

from dtypegate_suites.quantizers.cases import Case
from dtypegate_suites.quantizers.lazy import torch
from dtypegate_suites.quantizers.ops.binding import Binding
from dtypegate_suites.quantizers.ops.parsing import STATIC
from dtypegate_suites.quantizers.ops.record import Formula
from dtypegate_suites.quantizers.outputs import Target

# Beyond this, and below its inverse, a square or a product leaves float32. So does a given scale.
_EXTREME = 2.0**40
# What float32 loses in a sum that cancels, as a share of the row's amax.
_CANCELLATION = 2.0**-20


def has_target(binding: Binding) -> bool:
    return bool(binding.declared.producer) or binding.declared.scheme == STATIC


def target_of(binding: Binding, case: Case, x: Any, instead: Formula | None = None) -> Target:
    """The target for a case whose tensor is `x`. All NaN if it is too extreme to judge."""
    op, dtype, options = binding.op, case.dtype, binding.options
    if not case.values.size:
        return Target(np.zeros(case.shape), np.zeros(case.shape), binding.exact.expr)
    made = binding.make_arguments(x.detach().flatten(0, -2))
    given = [each.to(getattr(torch, f"float{binding.bits}")) for each in made]
    values = (instead or op.reference)(*given, **options).double().reshape(case.shape)
    sizes, slack = _finite_sizes(values), torch.zeros((), dtype=torch.float64)
    largest = max(float(_finite_sizes(each).max()) for each in given)
    if binding.declared.producer:
        unit = 2.0 ** -(dtype.mantissa_bits + 1)
        # An intermediate result may be subnormal, and then meet the largest argument.
        floor = _CANCELLATION * sizes.amax(1, keepdim=True) + 2 * dtype.smallest * max(largest, 1)
        slack = 2 * unit * sizes + floor
        if op.leeway:
            slack += _finite_sizes(op.leeway(unit, *given, **options)).reshape(case.shape)
    amaxes = [
        float(sizes.max()),
        float(np.abs(case.values[np.isfinite(case.values)]).max(initial=0)),
    ]
    overflows = binding.declared.producer and max(largest, *amaxes) > dtype.max / 2
    if overflows or any(amax and not 1 / _EXTREME < amax < _EXTREME for amax in amaxes):
        values = torch.full_like(values, torch.nan)
    return Target(values.cpu().numpy(), slack.cpu().numpy(), binding.exact.expr)


def _finite_sizes(tensor: Any) -> Any:
    return tensor.abs().nan_to_num(0, 0)
