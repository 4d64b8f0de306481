"""Helpers that steps call. Repros quote these functions, so each imports what it uses."""

from __future__ import annotations

from typing import Any


def values(t: Any, dequantize: Any = None) -> Any:
    import torch

    held = t
    if type(t) not in (torch.Tensor, torch.nn.Parameter):
        held = dequantize(t) if dequantize else t.dequantize()
    plain = torch.empty(held.shape, dtype=t.dtype, device=t.device)
    plain.copy_(held.detach())
    return plain


def parts(t: Any) -> dict[str, Any]:
    """The tensors that a tensor subclass holds."""
    import torch

    names = t.__tensor_flatten__()[0] if hasattr(t, "__tensor_flatten__") else vars(t)
    found = {name: getattr(t, name) for name in names}
    return {name: part for name, part in found.items() if type(part) is torch.Tensor}


def holding(t: Any, as_buffer: bool = False) -> Any:
    import torch

    module = torch.nn.Module()
    if as_buffer:
        module.register_buffer("weight", t)
    else:
        module.weight = torch.nn.Parameter(t, requires_grad=False)
    return module


def reloaded(t: Any, into: Any, assign: bool = False) -> Any:
    import io

    import torch

    torch.save(holding(t).state_dict(), file := io.BytesIO())
    state = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    module = holding(into)
    module.load_state_dict(state, assign=assign)
    return module.weight


#: In the order in which a repro defines them.
FUNCTIONS = (values, parts, holding, reloaded)
