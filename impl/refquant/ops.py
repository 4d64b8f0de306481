"""Custom operators on plain tensors. They are opaque, so compilers cannot change their results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from refquant import executor, producers
from refquant._torch_internals import active_dispatch_modes
from refquant.backends.torch.scales import delayed_step
from refquant.granularity import Shape
from refquant.kernel import Outputs
from refquant.recipe import Part, Recipe

LIBRARY: Any = torch.library.Library("refquant", "DEF")  # type: ignore[no-untyped-call]

_PLAIN = (Tensor, torch.nn.Parameter)


def is_eager(x: object) -> bool:
    """Whether a kernel may read this tensor's memory directly, with no tracing or dispatch mode."""
    return (
        not is_dynamo_compiling()
        and type(x) in _PLAIN
        and not active_dispatch_modes()
        and not x.is_neg()  # type: ignore[attr-defined]
    )


def define(schema: str, run: Callable[..., Any], fake: Callable[..., Any]) -> None:
    name = LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    # Codes and scales carry no gradient; the straight-through one belongs to QuantizedTensor.
    LIBRARY.impl(name, torch.library.fallthrough_kernel, "Autograd")
    torch.library.register_fake(f"refquant::{name}", fake, lib=LIBRARY)


def _column_outputs(recipe: Recipe) -> list[str]:
    """What the operator returns for the column-wise copy, which shares the tensor's amax."""
    return [name for name in recipe.outputs if name != "amax"]


def _run_quantize(
    x: Tensor, given: Tensor | None, recipe: str, backend: str, columnwise: bool
) -> list[Tensor]:
    # Operators that mutate or alias are harder to compile: the "given" rule returns the amax that
    # it saw, and the column-wise copy gets scales of its own.
    parsed = Recipe.from_text(recipe)
    seen = x.new_zeros(1, dtype=torch.float32) if parsed.rule.kind == "given" else None
    given = given if given is None else given.detach()
    rows, columns = executor.quantize(backend, recipe, columnwise, x, given, seen)
    results = [rows[name] for name in parsed.outputs] + ([] if seen is None else [seen])
    if columns is not None:
        for name in _column_outputs(parsed):
            results.append(columns[name].clone() if columns[name] is rows[name] else columns[name])
    return results


def _fake_quantize(
    x: Tensor, given: Tensor | None, recipe: str, backend: str, columnwise: bool
) -> list[Tensor]:
    executor.require_input_dtype(x.dtype)
    parsed = Recipe.from_text(recipe)
    specs = list(parsed.output_specs(x.shape).values())
    if parsed.rule.kind == "given":
        specs.append(Part.dense((1,), torch.float32))
    if columnwise:
        transposed = parsed.output_specs(parsed.transposed(x.shape))
        specs += [transposed[name] for name in _column_outputs(parsed)]
    return [part.new(x) for part in specs]


def _run_fused(
    x: Tensor, weight: Tensor | None, residual: Tensor | None, given: Tensor | None, *rest: Any
) -> tuple[Tensor, Tensor, Tensor]:
    # An operator that writes to an argument compiles only with a fixed number of results. The
    # third is the zero points, the amax seen for the "given" rule, or empty.
    name, eps, recipe, backend = rest
    seen = x.new_zeros(int(Recipe.from_text(recipe).rule.kind == "given"), dtype=torch.float32)
    history = seen if len(seen) else None
    with torch.no_grad():
        (parts, _), _ = executor.fuse(
            backend, recipe, name, eps, x, given, history, weight, residual
        )
    return parts["codes"], parts["scales"], parts.get("zero_points", seen)


def _fake_fused(
    x: Tensor, weight: Tensor | None, residual: Tensor | None, given: Tensor | None, *rest: Any
) -> tuple[Tensor, ...]:
    name, _, recipe, _ = rest
    executor.require_input_dtype(x.dtype)
    parsed = Recipe.from_text(recipe)
    shape = producers.output_shape(name, *map(producers.describe, (x, weight, residual)))
    seen = Part.dense((int(parsed.rule.kind == "given"),), torch.float32)
    return tuple(part.new(x) for part in [*parsed.output_specs(shape).values(), seen][:3])


def laid_out(recipe: Recipe, shape: Shape, parts: Sequence[Any]) -> list[Any]:
    """Codes, scales and the third part or None, copied if a compiler changed their strides."""
    specs = recipe.output_specs(shape).values()
    return [*(spec.laid_out(part) for spec, part in zip(specs, parts, strict=False)), None][:3]


def _run_dequantize(codes: Tensor, scales: Tensor, third: Tensor | None, *rest: Any) -> Tensor:
    recipe, backend, shape, dtype = rest
    parts = laid_out(Recipe.from_text(recipe), shape, (codes, scales, third))
    return executor.dequantize(backend, recipe, dtype, tuple(shape), *parts)


def _fake_dequantize(codes: Tensor, *arguments: Any) -> Tensor:
    *_, shape, dtype = arguments
    executor.require_input_dtype(dtype)
    return codes.new_empty(shape, dtype=dtype)


define(
    "quantize(Tensor x, Tensor? given, str recipe, str backend, bool columnwise) -> Tensor[]",
    _run_quantize,
    _fake_quantize,
)
define(
    "fused(Tensor x, Tensor? weight, Tensor(a!)? residual, Tensor? given, str producer, float eps, "
    "str recipe, str backend) -> (Tensor, Tensor, Tensor)",
    _run_fused,
    _fake_fused,
)
define(
    "dequantize(Tensor codes, Tensor scales, Tensor? third, str recipe, str backend, "
    "SymInt[] shape, ScalarType dtype) -> Tensor",
    _run_dequantize,
    _fake_dequantize,
)
define(
    "delayed_step(Tensor history, Tensor scale, float limit, bool most_recent) -> (Tensor, Tensor)",
    delayed_step,
    lambda history, scale, *_: (torch.empty_like(history), torch.empty_like(scale)),
)


def quantize(
    x: Tensor, given: Tensor | None, recipe: str, backend: str, columnwise: bool
) -> tuple[Outputs, list[Tensor]]:
    """Quantize without side effects. The list holds the amax seen in x, for the "given" rule."""
    run = _run_quantize if is_eager(x) else torch.ops.refquant.quantize.default
    parsed, results = Recipe.from_text(recipe), iter(run(x, given, recipe, backend, columnwise))
    rows = {name: next(results) for name in parsed.outputs}
    seen = [next(results)] if parsed.rule.kind == "given" else []
    if not columnwise:
        return (rows, None), seen
    return (rows, rows | dict(zip(_column_outputs(parsed), results, strict=True))), seen
