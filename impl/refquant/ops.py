"""Operators on plain tensors. Compilers cannot see into them, so they cannot change a byte."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from refquant import executor
from refquant._torch_internals import active_dispatch_modes
from refquant.backends.torch.scales import delayed_step
from refquant.kernel import Outputs
from refquant.recipe import Recipe, matrix_shape

LIBRARY: Any = torch.library.Library("refquant", "DEF")  # type: ignore[no-untyped-call]

_PLAIN = (Tensor, torch.nn.Parameter)


def is_eager(x: object) -> bool:
    """Whether a kernel may read this tensor's memory, with nobody tracing or watching."""
    return (
        not is_dynamo_compiling()
        and type(x) in _PLAIN
        and not active_dispatch_modes()
        and not x.is_neg()  # type: ignore[attr-defined]
    )


def _define(schema: str, run: Callable[..., Any], fake: Callable[..., Any]) -> None:
    name = LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    # Codes and scales carry no gradient; the straight-through one belongs to QuantizedTensor.
    LIBRARY.impl(name, torch.library.fallthrough_kernel, "Autograd")
    torch.library.register_fake(f"refquant::{name}", fake, lib=LIBRARY)


def _run_quantize(
    x: Tensor, given: Tensor | None, recipe: str, backend: str, columnwise: bool
) -> list[Tensor]:
    # Operators that mutate or alias are harder to compile: delayed scaling returns the amax that
    # it saw, and the column-wise copy gets scales of its own.
    parsed = Recipe.from_text(recipe)
    seen = x.new_zeros(1, dtype=torch.float32) if parsed.scaling == "delayed" else None
    codes, scales, amax, column_codes, column_scales = executor.quantize(
        x, given if given is None else given.detach(), seen, recipe, backend, columnwise
    )
    if column_scales is scales:
        column_scales = scales.clone()
    outputs = codes, scales, amax if seen is None else seen, column_codes, column_scales
    return [output for output in outputs if output is not None]


def _fake_quantize(
    x: Tensor, given: Tensor | None, recipe: str, backend: str, columnwise: bool
) -> list[Tensor]:
    executor.require_input_dtype(x.dtype)
    parsed = Recipe.from_text(recipe)

    def empty(shape: Sequence[int]) -> list[Tensor]:
        return [
            x.new_empty(parsed.codes_shape(shape), dtype=torch.uint8),
            x.new_empty(parsed.scales_shape(shape), dtype=parsed.scale_dtype),
        ]

    outputs = empty(x.shape)
    if parsed.scaling in ("delayed", "nvfp4"):
        outputs.append(x.new_empty(1, dtype=torch.float32))
    return outputs + empty(matrix_shape(x.shape)[::-1]) if columnwise else outputs


def _run_dequantize(
    codes: Tensor,
    scales: Tensor,
    amax: Tensor | None,
    recipe: str,
    backend: str,
    shape: Sequence[int],
    dtype: torch.dtype,
) -> Tensor:
    return executor.dequantize(
        codes.contiguous(), scales.contiguous(), amax, recipe, backend, tuple(shape), dtype
    )


def _fake_dequantize(
    codes: Tensor,
    scales: Tensor,
    amax: Tensor | None,
    recipe: str,
    backend: str,
    shape: Sequence[int],
    dtype: torch.dtype,
) -> Tensor:
    executor.require_input_dtype(dtype)
    return codes.new_empty(shape, dtype=dtype)


def _fake_delayed_step(
    history: Tensor, scale: Tensor, limit: float, most_recent: bool
) -> tuple[Tensor, Tensor]:
    return torch.empty_like(history), torch.empty_like(scale)


_define(
    "quantize(Tensor x, Tensor? given, str recipe, str backend, bool columnwise) -> Tensor[]",
    _run_quantize,
    _fake_quantize,
)
_define(
    "dequantize(Tensor codes, Tensor scales, Tensor? amax, str recipe, str backend, "
    "SymInt[] shape, ScalarType dtype) -> Tensor",
    _run_dequantize,
    _fake_dequantize,
)
_define(
    "delayed_step(Tensor history, Tensor scale, float limit, bool most_recent) -> (Tensor, Tensor)",
    delayed_step,
    _fake_delayed_step,
)


def quantize(
    x: Tensor, given: Tensor | None, recipe: str, backend: str, columnwise: bool
) -> Outputs:
    """Quantize without side effects. For delayed scaling, the amax output is the one seen in x."""
    run = _run_quantize if is_eager(x) else torch.ops.refquant.quantize.default
    codes, scales, *rest = run(x, given, recipe, backend, columnwise)
    amax = rest.pop(0) if len(rest) % 2 else None
    column_codes, column_scales = rest or (None, None)
    return codes, scales, amax, column_codes, column_scales
