"""A result as plain arrays. Repros quote these functions, so each imports what it uses."""

from __future__ import annotations

from typing import Any


def from_torch(tensor: Any) -> Any:
    import torch

    tensor = tensor.detach().cpu()
    if tensor.element_size() == 1:
        tensor = tensor.view(torch.uint8)
    return (tensor.float() if tensor.is_floating_point() else tensor).numpy().copy()


def to_numpy(part: Any) -> Any:
    """A copy. One-byte types come as their bytes, and wider floats as float32."""
    import numpy

    if hasattr(part, "detach"):
        return from_torch(part)
    if type(part).__module__.startswith("mlx") and "bfloat16" in str(part.dtype):
        import mlx.core

        part = part.astype(mlx.core.float32)
    elif hasattr(part, "__dlpack__") and not hasattr(part, "dtype"):
        import torch

        return from_torch(torch.utils.dlpack.from_dlpack(part))
    elif type(part).__module__.startswith("cupy"):
        part = part.get()
    array = numpy.array(part, order="C")
    if array.itemsize == 1:
        return array.view(numpy.uint8)
    return array if array.dtype.kind in "iu" else array.astype(numpy.float32)


def named_parts(result: Any) -> dict[str, Any]:
    """The arrays of a result. A tuple's third item may be anything, so it is called `third`."""
    from collections.abc import Mapping

    names = ("codes", "scales", "amax", "global_scale", "zero_points")
    if isinstance(result, Mapping):
        parts = {name: result.get(name) for name in names}
    elif isinstance(result, (tuple, list)) and not hasattr(result, "scales"):
        parts = dict(zip(("codes", "scales", "third"), result, strict=False))
    else:
        parts = {name: getattr(result, name, None) for name in names}
    # A plain tensor has a method called amax.
    parts = {name: part for name, part in parts.items() if part is not None and not callable(part)}
    if "scales" in parts or isinstance(result, (tuple, list, Mapping)):
        return parts
    is_plain = type(result).__name__ == "Tensor" and not result.is_quantized
    return {
        "values": result if is_plain or not hasattr(result, "dequantize") else result.dequantize()
    }


def output_bytes(result: Any) -> list[bytes]:
    return [to_numpy(part).tobytes() for part in named_parts(result).values()]


#: In the order in which a repro defines them.
HELPERS = (from_torch, to_numpy, named_parts, output_bytes)
