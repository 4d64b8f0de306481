"""Properties of a quantizer that is a module. Each function's source is also its repro."""

from __future__ import annotations

from typing import Any

from dtypegate_suites.quantizers.lazy import torch
from dtypegate_suites.quantizers.raw import output_bytes


def train(module: Any, x: torch.Tensor, *factors: float) -> list[list[bytes]]:
    results = []
    for factor in factors:
        torch.manual_seed(0)
        results.append(output_bytes(module(x * factor)))
        if hasattr(module, "update"):
            module.update()
    return results


def copy_has_own_state(quantize: Any, x: torch.Tensor) -> tuple[str, str] | None:
    import copy

    quantize(x)
    copied = dict(copy.deepcopy(quantize).named_buffers())
    for name, buffer in quantize.named_buffers():
        if buffer.numel() and name in copied and copied[name].data_ptr() == buffer.data_ptr():
            return "shared-storage", f"a deep copy of the module shares its buffer `{name}`"
    return None


def state_reloads(quantize: Any, x: torch.Tensor, new: Any, fresh: Any) -> tuple[str, str] | None:
    import copy
    import io

    if new is None:
        new, fresh = copy.deepcopy(quantize), copy.deepcopy(quantize)
    train(new.to(x.device), x, 3.0, 0.7, 1.1)
    torch.save(new.state_dict(), file := io.BytesIO())
    state = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    fresh.to(x.device).load_state_dict(state)
    if train(fresh, x, 0.3, 0.2, 5.0, 1.0) != train(new, x, 0.3, 0.2, 5.0, 1.0):
        return "state-lost", "a new module that loads its state_dict goes on to give other bytes"
    return None


def cast_keeps_state(
    quantize: Any, x: torch.Tensor, cast: str, new: Any, control: Any
) -> tuple[str, str] | None:
    import copy

    def state(module: Any) -> dict[str, Any]:
        tensors = (*module.named_buffers(), *module.named_parameters())
        return {name: each for name, each in tensors if not each.requires_grad}

    if new is None:
        new, control = copy.deepcopy(quantize), copy.deepcopy(quantize)
    control.to(x.device).load_state_dict(new.to(x.device).state_dict(), strict=False)
    for module in (new, control):
        train(module, x, 3.0, 0.7)
    getattr(new, cast)()
    for weight, twin in zip(new.parameters(), control.parameters(), strict=True):
        if weight.requires_grad:  # casting trainable weights is intended
            twin.data = weight.data.clone()
    now = state(new)
    narrowed = [
        f"`{name}` from {was.dtype} to {now[name].dtype}"
        for name, was in state(control).items()
        if name in now and now[name].element_size() < was.element_size()
    ]
    if narrowed and train(new, x, 1.1, 1e-4, 1.0) != train(control, x, 1.1, 1e-4, 1.0):
        message = f"`module.{cast}()` narrows {', '.join(narrowed)}, which changes its results"
        return "narrowed-state", message
    return None
