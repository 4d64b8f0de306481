"""The check of a dequantize function."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from dtypegate.authoring import Finding, Status
from dtypegate_suites.quantizers.arrays import KINDS
from dtypegate_suites.quantizers.lazy import cases
from dtypegate_suites.suites.numerics.records import CASES, MATRICES, numerics_check

if TYPE_CHECKING:
    from dtypegate_suites.quantizers.cases import Case
    from dtypegate_suites.quantizers.judged import Judged


@numerics_check(
    "dequantize",
    why="A dequantize function with the same mistake as its quantizer passes a round trip, but "
    "misreads data from any other quantizer.",
    remedy="Decode in float32. E8M0 byte 0 is 2^-127, not zero, and 255 is NaN.",
)
def dequantize(judged: Judged) -> Iterator[Finding]:
    """Dequantizing gives code times scale, for partial blocks and E8M0 bytes 0, 254 and 255 too."""
    from dtypegate_suites.quantizers.dequantizing import judge_dequantize

    quantizer = judged.quantizer
    if not judged.detected.has_codes:
        yield Finding(
            Status.SKIP, ("it returns only dequantized values, which the other checks cover")
        )
    elif quantizer.subject.dequantize or hasattr(quantizer.result(quantizer.plain), "dequantize"):
        yield from judge_dequantize(judged, _cases(judged))
    else:
        yield Finding(Status.SKIP, "no dequantize function is declared")


def _cases(judged: Judged) -> Iterator[tuple[Case, int | None]]:
    quantizer = judged.quantizer
    widest, every_code = quantizer.dtypes[-1], judged.varied(judged.shape, quantizer.dtypes[-1])
    found = [judged.everyday(judged.shape), every_code]
    if judged.pinned:
        for name in ("packing", "zero_tensor", "exponent_range", "nan"):
            every = list(judged.pinned.cases(MATRICES[name], [widest]))
            found += [*every[:-1:8], every[-1]]
    else:
        found += [
            cases.gaussian(judged.shape, widest, amax)
            for amax in (0, 1e-30, 2e-3, 9e3, widest.max / 4)
        ]
    found += [
        judged.varied(shape, widest)
        for shape in dict.fromkeys(
            each.shape for name in ("scale_layout", "ragged") for each in CASES[name](judged)
        )
    ]
    found += [replace(every_code, view=view) for view in KINDS[quantizer.kind].strided]
    yield from ((case, None) for case in found)
    scale, scales = judged.detected.format.scale, quantizer(quantizer.plain).scales
    if scale.is_byte and scales.is_torch and scales.array.itemsize == 1:
        # No finite input gives the highest of these, but checkpoints from other libraries hold it.
        nan = int(scale.nan)
        yield from ((every_code, byte) for byte in (0, 1, nan - 2, nan - 1, nan))
