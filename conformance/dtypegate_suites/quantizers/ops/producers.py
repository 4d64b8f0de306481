"""The producers that `--op` knows by name. A producer is what a kernel computes first."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from dtypegate_suites.quantizers.ops import formulas
from dtypegate_suites.quantizers.ops.formulas import (
    exact_add_rmsnorm,
    exact_gelu_mul,
    exact_layernorm,
    exact_rmsnorm,
    exact_silu_mul,
)
from dtypegate_suites.quantizers.ops.record import Formula, Op, Variant

_WEIGHTS = (
    Variant(
        id="wide-weights",
        text="with weights of both signs and several magnitudes",
        arguments={"weight": formulas.wide_weights},
    ),
    Variant(
        id="float32-weights",
        text="with float32 weights",
        arguments={"weight": formulas.float32_weights},
        may_refuse=True,
    ),
)
_EXTREME_GATES = Variant(
    id="extreme-gates", text="with gates as far as 128 from 0", widen=formulas.behind_extreme_gates
)
_WEIGHT_MISTAKES: dict[str, Callable[[Any], Any]] = {
    "it leaves out the weight": lambda weight: 1,
    "it multiplies by 1 + weight, as Gemma's norm does": lambda weight: 1 + weight,
    "it uses the first weight for every column": lambda weight: weight[0],
}


def _with_weight(formula: Formula, place: int) -> dict[str, Formula]:
    """The formula under each mistake in its weight, which is the argument at `place`."""

    def with_mistake(mistake: Callable[[Any], Any]) -> Formula:
        return lambda *given, eps: formula(
            *given[:place], mistake(given[place]), *given[place + 1 :], eps
        )

    return {text: with_mistake(mistake) for text, mistake in _WEIGHT_MISTAKES.items()}


def _layernorm_leeway(unit: float, x: Any, weight: Any, bias: Any, eps: float) -> Any:
    """The bias may cancel the rest, and the rounding of the mean is divided by the deviation."""
    mean = x.mean(-1, keepdim=True)
    deviation = ((x - mean).square().mean(-1, keepdim=True) + eps).sqrt()
    return 4 * unit * bias.abs() + max(unit, 2.0**-20) * (mean * weight).abs() / deviation


def _gate_leeway(unit: float, x: Any) -> Any:
    """A GPU's fast tanh is good to 2^-11, and so is the tanh form of GELU."""
    gate, up = x.tensor_split(2, -1)
    return 2.0**-11 * (1 + gate.abs()) * up.abs()


def _gated(own: Formula, others: dict[str, Formula]) -> Op:
    def in_pairs(x: Any) -> Any:
        return x.unflatten(-1, (-1, 2)).transpose(-1, -2).flatten(-2)

    return Op(
        reference=own,
        widen=formulas.behind_gates,
        leeway=_gate_leeway,
        variants=[_EXTREME_GATES],
        mistakes={
            "it takes the second half of each row as the gate": lambda x: own(
                x.roll(x.shape[-1] // 2, -1)
            ),
            "it takes gates and values from alternate columns": lambda x: own(in_pairs(x)),
            "it applies no activation to the gate": lambda x: x.unflatten(-1, (2, -1)).prod(-2),
            "its activation is the sigmoid": lambda x: (
                x.tensor_split(2, -1)[0].sigmoid() * x.tensor_split(2, -1)[1]
            ),
            **others,
        },
    )


PRODUCERS = {
    "rmsnorm": Op(
        reference=exact_rmsnorm,
        arguments={"weight": formulas.column_weights},
        options={"eps": 1e-6},
        variants=_WEIGHTS,
        mistakes={
            **_with_weight(exact_rmsnorm, 1),
            "it subtracts the mean, as LayerNorm does": lambda x, weight, eps: exact_layernorm(
                x, weight, 0, eps
            ),
            "it adds eps after the square root": lambda x, weight, eps: (
                x / (x.square().mean(-1, keepdim=True).sqrt() + eps) * weight
            ),
            "it applies the weight before it normalizes": lambda x, weight, eps: exact_rmsnorm(
                x * weight, 1, eps
            ),
        },
    ),
    "add-rmsnorm": Op(
        reference=exact_add_rmsnorm,
        arguments={"residual": formulas.mirrored_residual, "weight": formulas.column_weights},
        options={"eps": 1e-6},
        # The sum is rounded when it is stored, and the norm may read it back rounded.
        leeway=lambda unit, *given, **options: unit * exact_add_rmsnorm(*given, **options).abs(),
        writes={"residual": formulas.exact_sum},
        variants=[
            *_WEIGHTS,
            Variant(
                id="large-residual",
                text="with a residual far above x",
                arguments={"residual": formulas.large_residual},
            ),
            Variant(
                id="sliced-residual",
                text="with a residual that is a slice of wider rows",
                arguments={"residual": formulas.sliced_residual},
                may_refuse=True,
            ),
        ],
        mistakes={
            **_with_weight(exact_add_rmsnorm, 2),
            "it normalizes x without the residual": lambda x, residual, weight, eps: exact_rmsnorm(
                x, weight, eps
            ),
            "it adds the residual twice": lambda x, residual, weight, eps: exact_add_rmsnorm(
                x, 2 * residual, weight, eps
            ),
        },
    ),
    "layernorm": Op(
        reference=exact_layernorm,
        arguments={"weight": formulas.column_weights, "bias": formulas.column_biases},
        options={"eps": 1e-5},
        leeway=_layernorm_leeway,
        variants=[
            *_WEIGHTS,
            Variant(
                id="large-biases",
                text="with biases far above the rest",
                arguments={"bias": formulas.large_biases},
            ),
        ],
        mistakes={
            **_with_weight(exact_layernorm, 1),
            "it leaves out the bias": lambda x, weight, bias, eps: exact_layernorm(
                x, weight, 0, eps
            ),
            "it adds the bias before the weight": lambda x, weight, bias, eps: exact_layernorm(
                x, weight, bias * weight, eps
            ),
            "it takes the variance before it subtracts the mean": lambda x, weight, bias, eps: (
                (x - x.mean(-1, keepdim=True))
                * (x.square().mean(-1, keepdim=True) + eps).rsqrt()
                * weight
                + bias
            ),
            "it does not subtract the mean": lambda x, weight, bias, eps: (
                exact_rmsnorm(x, weight, eps) + bias
            ),
        },
    ),
    "silu-mul": _gated(exact_silu_mul, {"its activation is GELU": exact_gelu_mul}),
    "gelu-mul": _gated(
        exact_gelu_mul,
        {
            "its activation is SiLU": exact_silu_mul,
            "its activation is QuickGELU, gate * sigmoid(1.702 * gate)": lambda x: (
                exact_silu_mul(1.702 * x) / 1.702**2
            ),
        },
    ),
}
