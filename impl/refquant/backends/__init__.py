"""The backends. Each is a module with a tuple `KERNELS`, and is imported on first use.

Importing one, and asking its kernels for reasons, must be cheap and work on any machine.
"""

from __future__ import annotations

import importlib

from refquant.kernel import Kernel

# Among kernels of equal priority, the earlier backend wins.
BACKENDS = ("cuda", "triton", "torch")


def kernels(backend: str) -> tuple[Kernel, ...]:
    found: tuple[Kernel, ...] = importlib.import_module(f"{__name__}.{backend}").KERNELS
    return found
