"""The arguments and the exact results of the producers. Repros quote these functions.

Every argument is exact in bfloat16. Its pattern has a prime period, so that no tile size hides an
indexing mistake.
"""

from __future__ import annotations

from typing import Any


def column_weights(x: Any) -> Any:
    import torch

    column = torch.arange(x.shape[-1], device=x.device)
    return ((column * 37 % 97 + 32).float() / 64).to(x.dtype)


def wide_weights(x: Any) -> Any:
    """Of both signs and several binades, with a zero among them."""
    import torch

    column = torch.arange(x.shape[-1], device=x.device)
    return ((column * 37 % 97 - 48).float() * (column % 3 * 3 + 1) / 32).to(x.dtype)


def float32_weights(x: Any) -> Any:
    return column_weights(x).float()


def column_biases(x: Any) -> Any:
    import torch

    column = torch.arange(x.shape[-1], device=x.device)
    return ((column * 29 % 89 - 44).float() / 64).to(x.dtype)


def large_biases(x: Any) -> Any:
    return column_biases(x) * 32


def mirrored_residual(x: Any) -> Any:
    """A residual that scales with `x`, so that zeros stay zero and tiny rows stay tiny."""
    return (x.detach().flip(-1) / -2).contiguous()


def large_residual(x: Any) -> Any:
    return mirrored_residual(x).roll(1, 0) * 64


def sliced_residual(x: Any) -> Any:
    import torch

    return torch.cat([mirrored_residual(x), x.detach() * 3], -1)[..., : x.shape[-1]]


def behind_gates(x: Any) -> Any:
    import torch

    row, column = (torch.arange(size, device=x.device) for size in x.shape)
    gates = ((row[:, None] * 31 + column * 17) % 101).float() / 16 - 69 / 32
    return torch.cat([gates.to(x.dtype), x], 1)


def behind_extreme_gates(x: Any) -> Any:
    """Past 88, `exp` overflows in float32."""
    import torch

    row, column = (torch.arange(size, device=x.device) for size in x.shape)
    gates = x.new_tensor([-128, 96, -12, 0, 12, -96, 40, -3.5, 6, -5.5, -7])
    gates = gates[(row[:, None] + column) % 11]
    return torch.cat([gates, x], 1)


def transposed_copy(x: Any) -> Any:
    return x.t().contiguous()


def exact_copy(x: Any) -> Any:
    return x


def exact_rmsnorm(x: Any, weight: Any, eps: float) -> Any:
    return x * (x.square().mean(-1, keepdim=True) + eps).rsqrt() * weight


def exact_sum(x: Any, residual: Any, weight: Any, eps: float) -> Any:
    return x + residual


def exact_add_rmsnorm(x: Any, residual: Any, weight: Any, eps: float) -> Any:
    return exact_rmsnorm(x + residual, weight, eps)


def exact_layernorm(x: Any, weight: Any, bias: Any, eps: float) -> Any:
    return exact_rmsnorm(x - x.mean(-1, keepdim=True), weight, eps) + bias


def exact_silu_mul(x: Any) -> Any:
    gate, up = x.tensor_split(2, -1)
    return gate * gate.sigmoid() * up


def exact_gelu_mul(x: Any) -> Any:
    gate, up = x.tensor_split(2, -1)
    return gate * (1 + (gate / 2**0.5).erf()) / 2 * up
