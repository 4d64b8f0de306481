"""A result as plain bytes. Repros quote this function."""

from __future__ import annotations

from typing import Any

from dtypegate_suites.quantizers.lazy import torch


def output_bytes(result: Any) -> list[bytes]:
    if not isinstance(result, (tuple, list)):
        result = [getattr(result, name, None) for name in ("codes", "scales", "amax")]
    parts = [torch.as_tensor(p).detach() for p in result if p is not None and not callable(p)]
    parts = [p.view(torch.uint8) if p.element_size() == 1 else p.float() for p in parts]
    return [part.cpu().numpy().tobytes() for part in parts]
