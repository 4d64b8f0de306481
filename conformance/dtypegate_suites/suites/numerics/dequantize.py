"""The check of a dequantize function."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from dtypegate.authoring import (
    Finding,
    Status,
)
from dtypegate_suites.suites.numerics.records import (
    MATRICES,
    numerics_check,
)

if TYPE_CHECKING:
    from dtypegate_suites.quantizers.by_bytes.pinned import Pinned
    from dtypegate_suites.quantizers.cases import Case


@numerics_check(
    "dequantize",
    why="A dequantize that shares the quantizer's mistake misreads everyone else's bytes.",
    remedy="Decode in float32. E8M0 byte 0 is 2^-127, not zero, and 255 is NaN.",
)
def dequantize(pinned: Pinned) -> Iterator[Finding]:
    """Dequantizing gives code times scale, for E8M0 bytes 0, 254 and 255 too."""
    from dtypegate_suites.quantizers.by_bytes.dequantizing import judge_dequantize

    quantizer = pinned.quantizer
    if quantizer.subject.dequantize or hasattr(quantizer.result(pinned.plain), "dequantize"):
        yield from judge_dequantize(pinned, _cases(pinned))
    else:
        yield Finding(Status.SKIP, "no dequantize function is declared")


def _cases(pinned: Pinned) -> Iterator[tuple[Case, int | None]]:
    yield pinned.plain, None
    widest = pinned.quantizer.dtypes[-1:]
    for name in ("packing", "zero_tensor", "exponent_range", "nan"):
        every = list(pinned.cases(MATRICES[name], widest))
        yield from ((case, None) for case in [*every[:-1:8], every[-1]])
    if (scale := pinned.recipe.format.scale).is_byte:
        # No finite input gives the highest of these, but checkpoints from other libraries hold it.
        every_code, nan = next(pinned.cases(MATRICES["packing"], widest)), int(scale.nan)
        yield from ((every_code, byte) for byte in (0, 1, nan - 2, nan - 1, nan))
