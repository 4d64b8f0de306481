"""Checks of a scaled GEMM."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from dtypegate.authoring import Finding
from dtypegate_suites.quantizers.ops.parsing import GEMM
from dtypegate_suites.suites.numerics.records import kernel_check, unless_scheme

if TYPE_CHECKING:
    from dtypegate_suites.quantizers.calling import Quantizer
    from dtypegate_suites.quantizers.gemm.trials import Gemm


def _gemm(quantizer: Quantizer) -> Gemm:
    from dtypegate_suites.quantizers.gemm.trials import Gemm

    return Gemm(quantizer.binding, quantizer.context)


@kernel_check(
    "gemm",
    why="With Gaussian operands all scales are similar, so a test with a tolerance misses a wrong "
    "one.",
    remedy="Multiply each block's partial sum by that block's two scales.",
    skip_reason=unless_scheme(GEMM),
)
def plain(quantizer: Quantizer) -> Iterator[Finding]:
    """A GEMM applies each block's own scale, and is exact when every sum is representable."""
    from dtypegate_suites.quantizers.gemm.judge import judge_plain

    return judge_plain(_gemm(quantizer))


@kernel_check(
    "gemm_ragged",
    why="M is the number of tokens, and N and K are whatever is left after sharding.",
    remedy="Round the number of tiles up and mask the last one, or raise on such sizes.",
    skip_reason=unless_scheme(GEMM),
)
def ragged(quantizer: Quantizer) -> Iterator[Finding]:
    """A GEMM is exact for any M, N and K, or refuses them."""
    from dtypegate_suites.quantizers.gemm.judge import judge_ragged

    return judge_ragged(_gemm(quantizer))


@kernel_check(
    "gemm_strided",
    why="Operands are often slices of a fused weight, and scales come transposed or padded.",
    remedy="Use each argument's strides, call `.contiguous()`, or raise.",
    skip_reason=unless_scheme(GEMM),
)
def strided(quantizer: Quantizer) -> Iterator[Finding]:
    """A GEMM is exact on strided operands or refuses them, and reads no padding."""
    from dtypegate_suites.quantizers.gemm.judge import judge_views

    return judge_views(_gemm(quantizer))


@kernel_check(
    "gemm_drift",
    why="Hopper accumulates FP8 products in reduced precision, and the error grows when all terms "
    "have the same sign.",
    remedy="If all terms may have one sign, add partial sums to a float32 accumulator "
    "periodically.",
    skip_reason=unless_scheme(GEMM),
)
def drift(quantizer: Quantizer) -> Iterator[Finding]:
    """A sum of 16,384 positive terms is within 1%."""
    from dtypegate_suites.quantizers.gemm.judge import judge_drift

    return judge_drift(_gemm(quantizer))


CHECKS = (plain, ragged, strided, drift)
