"""Checks on what one call leaves behind for the caller and for the next call."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dtypegate.authoring import (
    Finding,
)
from dtypegate_suites.oracle.formats import (
    INPUTS,
)
from dtypegate_suites.quantizers.lazy import (
    calling,
    cases,
    np,
    properties,
    torch,
)
from dtypegate_suites.quantizers.raw import output_bytes
from dtypegate_suites.suites.numerics.records import (
    numerics_check,
)

if TYPE_CHECKING:
    from dtypegate_suites.quantizers.by_bytes.pinned import Pinned


@numerics_check(
    "input_unchanged",
    why="`x.float()` of a float32 tensor is that tensor, so an in-place step changes the caller's.",
    remedy="Use out-of-place operations on the input.",
)
def input_unchanged(pinned: Pinned) -> Iterator[Finding]:
    """The call leaves its input as it was."""
    for dtype in INPUTS.values():
        plain = cases.noise(pinned.plain.shape, dtype)
        values = plain.values.copy()
        values[0, :5] = np.nan, np.inf, -0.0, dtype.smallest, dtype.max
        for case in (plain, replace(plain, values=values)):
            try:
                pinned.quantizer.result(case)
            except calling.Raised:
                continue
            found = properties.check_property(
                pinned.quantizer,
                leaves_input_alone,
                doing=f"quantizing {case} again",
                step="quantizing",
                case=case,
            )
            if first := next(found, None):
                yield first
                return


def leaves_input_alone(quantize: Any, x: torch.Tensor) -> tuple[str, str] | None:
    before = x.clone()
    quantize(x)
    if not torch.equal(x.view(torch.uint8), before.view(torch.uint8)):
        return "input-overwritten", f"the call overwrites its {x.dtype} input"
    return None


@numerics_check(
    "repeatable",
    why="Reused buffers and stale caches pass every test that makes one call.",
    remedy="Allocate outputs for each call, and keep no state that depends on values.",
)
def repeatable(pinned: Pinned) -> Iterator[Finding]:
    """The same input gives the same bytes, and a later call leaves them alone."""
    return properties.check_property(
        pinned.quantizer, repeats_itself, doing="calling it again", step="repeating"
    )


def repeats_itself(quantize: Any, x: torch.Tensor) -> tuple[str, str] | None:
    other = x.flip(0) * 16
    first = quantize(x)
    expected = output_bytes(first)
    if any(output_bytes(quantize(x)) != expected for _ in range(4)):
        return "unsteady", "the same input gives other bytes from one call to the next"
    of_other = output_bytes(quantize(other))
    if output_bytes(first) != expected:
        return (
            "buffer-reused",
            "a later call overwrites the result of an earlier one: a buffer is reused",
        )
    if of_other[1:] == expected[1:]:
        return (
            "stale-scales",
            "values 16 times as large get the same scales: they are constant, or cached",
        )
    if output_bytes(quantize(x)) != expected:
        return (
            "keeps-state",
            "the bytes depend on what was quantized before: state is kept between calls",
        )
    if output_bytes(quantize(x.copy_(other))) != of_other:
        return (
            "stale-cache",
            "a tensor that was changed in place gets its old answer: a cache is stale",
        )
    return None


CHECKS = (
    input_unchanged,
    repeatable,
)
