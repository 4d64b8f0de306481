"""Torch's scaled GEMM, in the signature of `--op gemm`.

A repro quotes an adapter's source, so each one imports what it uses.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def scaled_mm(fast: bool = False) -> Callable[..., Any]:
    import torch

    return lambda a_codes, a_scales, b_codes, b_scales: torch._scaled_mm(
        a_codes, b_codes.t(), a_scales, b_scales.t(), out_dtype=torch.bfloat16, use_fast_accum=fast
    )
