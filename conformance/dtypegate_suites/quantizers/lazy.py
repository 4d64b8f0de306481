"""Modules that are imported on first use, for the files that define checks.

The host and every worker import those files, with or without NumPy and torch.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

__all__ = [
    "blocks",
    "calling",
    "cases",
    "elements",
    "np",
    "properties",
    "repros",
    "torch",
    "variants",
]


class _Lazy:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # introspection must not import it
            raise AttributeError(name)
        return getattr(importlib.import_module(self._module), name)


if TYPE_CHECKING:
    import numpy as np
    import torch

    from dtypegate_suites.oracle import elements
    from dtypegate_suites.quantizers import blocks, calling, cases, properties, repros, variants
else:
    np, torch = _Lazy("numpy"), _Lazy("torch")
    elements = _Lazy("dtypegate_suites.oracle.elements")

    def __getattr__(name: str) -> _Lazy:
        if name not in __all__:
            raise AttributeError(name)
        return _Lazy(f"{__package__}.{name}")
