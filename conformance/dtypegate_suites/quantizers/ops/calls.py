"""A kernel of several arguments as a function of `x`. Repros quote these functions.

`arguments(x)` gives `x` and the producer's other arguments, and `exact(x)` the producer's result.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from dtypegate_suites.quantizers.raw import named_parts

Function = Callable[..., Any]


def arguments_from(*makers: Function) -> Function:
    return lambda x: (x, *[make(x) for make in makers])


def called_with(kernel: Function, arguments: Function) -> Function:
    return lambda x: kernel(*arguments(x))


def in_float(formula: Function, arguments: Function, bits: int, **options: float) -> Function:
    import torch

    dtype = getattr(torch, f"float{bits}")
    return lambda x: formula(*[each.detach().to(dtype) for each in arguments(x)], **options)


def on_arrays(kernel: Function, kind: str) -> Function:
    """NumPy arrays share the tensors' memory and strides. The other kinds are copies."""
    import importlib

    import torch

    def convert(tensor: Any) -> Any:
        name = str(tensor.dtype).removeprefix("torch.")
        if name.startswith(("bfloat", "float8")):
            bits = tensor.view(torch.int16 if name == "bfloat16" else torch.uint8)
            array = bits.numpy().view(getattr(importlib.import_module("ml_dtypes"), name))
        else:
            array = tensor.numpy()
        if kind == "numpy":
            return array
        return importlib.import_module("jax.numpy" if kind == "jax" else "mlx.core").array(array)

    return lambda *tensors: kernel(*map(convert, tensors))


def fixed_scale(x: Any) -> Any:
    """Not 1, which is its own reciprocal."""
    import torch

    return torch.full((1,), 0.75, dtype=torch.float32, device=x.device)


def every_row(x: Any) -> Any:
    import torch

    return torch.full((1,), x.shape[-2], dtype=torch.int32, device=x.device)


def as_one_expert(arguments: Function) -> Function:
    return lambda x: arguments(x[None])


def with_given_scale(
    kernel: Function,
    arguments: Function,
    exact: Function,
    *,
    top: float,
    reach: float | None = None,
    is_inverse: bool = False,
    appends: bool = False,
    dtype: str = "float32",
) -> Function:
    """Pass the scale that maps the code value `top` to `reach`, or else to the amax.

    With `appends`, the kernel does not return that scale, so it is appended as a multiplier.
    """
    import torch

    def quantize(x: Any) -> Any:
        sizes = exact(x).abs().nan_to_num(0, 0).flatten() if reach is None else x.new_zeros(0)
        amax = torch.cat([sizes.double(), sizes.new_zeros(1).double()]).amax(0, keepdim=True)
        step = torch.where(amax > 0, amax, amax + (reach or 1)) / top
        scale = (1 / step if is_inverse else step).to(getattr(torch, dtype))
        factor = 1 / scale.float() if is_inverse else scale.float().clone()
        result = kernel(*arguments(x), scale)
        return (*named_parts(result).values(), factor) if appends else result

    return quantize


def stepping(make: Function, arguments: Function, x: Any, steps: Sequence[Any]) -> Iterator[Any]:
    """A new quantizer's result at each step, before it is updated. A step is a factor for `x`."""
    import torch

    if torch.compiler.is_compiling():
        make = torch.compiler.disable(make)  # type: ignore[no-untyped-call]
    quantizer = make()
    for step in steps:
        if step == "no call":
            yield None
        else:
            yield quantizer(
                *arguments(x[:0] if step == "no rows" else x if step == 1 else x * step)
            )
        if hasattr(quantizer, "update"):
            quantizer.update()


def every_step(make: Function, arguments: Function, steps: Sequence[Any]) -> Function:
    return lambda x: list(stepping(make, arguments, x, steps))


def after_steps(make: Function, arguments: Function, steps: Sequence[Any]) -> Function:
    """The result at the last step."""

    def quantize(x: Any) -> Any:
        results = stepping(make, arguments, x, steps)
        return [next(results) for _ in steps][-1]

    return quantize


def as_result(parts: dict[str, Any]) -> Any:
    return parts.get("values", tuple(parts.values()) if "third" in parts else parts)


def as_an_expert(
    kernel: Function, arguments: Function, *, experts: int = 1, junk: float = 0
) -> Function:
    """Quantize `x` as the only expert, or as the last but one of several.

    The second expert is then full, and the first and the last have one row each.
    """
    import torch

    def quantize(x: Any) -> Any:
        rows, stack, counts, place = len(x), x[None], [len(x)], 0
        if experts > 1:
            stack, place = x.new_full((experts, rows // 128 * 128 + 128, x.shape[1]), junk), -2
            stack[1], stack[-2, :rows], stack[:: experts - 1, 0] = x[-1] * 0.75, x, x[0] * 0.3
            counts = [1, stack.shape[1], *[0] * (experts - 4), rows, 1]
        live = torch.tensor(counts, dtype=torch.int32, device=x.device)
        parts = named_parts(kernel(*arguments(stack), live))
        for name, part in parts.items():
            if not part.shape or (len(part) == 1 and experts > 1):
                continue  # one number for all the experts
            if len(part) != len(stack):
                part = part.reshape(len(stack), len(part) // len(stack), *part.shape[1:])
            part = part[place]
            has_rows = name != "scales" or len(part.shape) == 1
            parts[name] = part[:rows] if has_rows and part.shape[:1] == stack.shape[1:2] else part
        return as_result(parts)

    return quantize


def as_a_group(
    kernel: Function,
    arguments: Function,
    exact: Function,
    *,
    others: int,
    block: tuple[int | None, int | None],
    layout: str,
    groups: int = 6,
) -> Function:
    """Quantize `x` as the third group from the end, with rows of NaN after the last offset.

    Two other groups have `others` rows each, and the rest are empty. `layout` is that of the
    scales: rows, columns or tiles.
    """
    import torch

    def quantize(x: Any) -> Any:
        rows, (height, width) = len(x), block
        filling = x[-1] * 3, x[0] / 3, x[0] * float("nan")
        before, after, dead = (row.expand(others, -1) for row in filling)
        sizes, place = [0, others, *[0] * (groups - 5), rows, others, 0], groups - 3
        ends = torch.tensor(sizes, device=x.device).cumsum(0).int()
        parts = named_parts(kernel(*arguments(torch.cat([before, x, after, dead])), ends))
        for name, part in parts.items():
            flat, size = part.reshape(-1), len(part.reshape(-1))
            if name in ("codes", "values"):
                parts[name] = part[others : others + rows]
            elif len(part.shape) == 3 and len(part) == groups:
                parts[name] = part[place]
            elif size > 1 and (height is None or (size == groups and name != "scales")):
                parts[name] = flat[place * size // groups : (place + 1) * size // groups]
            elif size > 1 and height:
                own = slice(others // height, -(-(others + rows) // height))
                if layout == "tiles" or len(part.shape) == 1:
                    across = 1 if width is None else -(-exact(x).shape[1] // width)
                    across += -across % 4 if layout == "tiles" else 0
                    part = flat[: size // across * across].reshape(-1, across)
                parts[name] = part[:, own] if layout == "columns" else part[own]
        return as_result(parts)

    return quantize
