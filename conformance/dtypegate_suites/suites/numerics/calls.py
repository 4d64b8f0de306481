"""Checks of a call's side effects, on its input and on later calls."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dtypegate.authoring import Finding, Status
from dtypegate_suites.quantizers.errors import Malformed, Raised, SizeMismatch
from dtypegate_suites.quantizers.lazy import cases, np, properties
from dtypegate_suites.quantizers.ops.parsing import GEMM
from dtypegate_suites.quantizers.raw import output_bytes, to_numpy
from dtypegate_suites.quantizers.records import scheme_of
from dtypegate_suites.suites.numerics.records import FOR_OTHER_OPS, kernel_check, numerics_check

if TYPE_CHECKING:
    from dtypegate_suites.quantizers.calling import Quantizer
    from dtypegate_suites.quantizers.judged import Judged


@kernel_check(
    "input_unchanged",
    why="`x.float()` returns a float32 tensor itself, so an in-place step changes the caller's "
    "input.",
    remedy="Use out-of-place operations on the input.",
    skip_reason=lambda subject: FOR_OTHER_OPS if scheme_of(subject.spec) == GEMM else None,
)
def input_unchanged(quantizer: Quantizer) -> Iterator[Finding]:
    """The call leaves its input as it was."""
    for dtype in quantizer.all_dtypes:
        plain = cases.noise(quantizer.plain.shape, dtype)
        special = plain.edited(np.s_[0, :5], [np.nan, np.inf, -0.0, dtype.smallest, dtype.max])
        for case in filter(quantizer.takes, (plain, special)):
            found = properties.check_property(
                quantizer,
                leaves_input_alone,
                doing=f"quantizing {case} again",
                step="quantizing",
                case=case,
            )
            if first := next(found, None):
                yield first
                return


def leaves_input_alone(quantize: Any, x: Any) -> tuple[str, str] | None:
    before = to_numpy(x).tobytes()
    quantize(x)
    if to_numpy(x).tobytes() != before:
        return "input-overwritten", f"the call overwrites its {x.dtype} input"
    return None


@numerics_check(
    "repeatable",
    why="Reused buffers and stale caches pass every test that makes one call.",
    remedy="Allocate outputs for each call, and keep no state that depends on values.",
)
def repeatable(judged: Judged) -> Iterator[Finding]:
    """A result does not depend on earlier calls, and a later call leaves it alone."""
    quantizer = judged.quantizer
    rows, columns = plain = quantizer.unpadded.shape
    is_random = not judged.pinned and judged.detected.is_stochastic
    # Buffers are often kept only for input of some size.
    for shape in (plain, (max(rows, 2**20 // columns), columns)):
        case = cases.noise(shape, quantizer.plain.dtype)
        if shape != plain and not quantizer.takes(case):
            continue
        found = properties.check_property(
            quantizer,
            repeats_itself,
            repr(is_random),
            repr(not quantizer.binding.declared.producer),
            is_whole=True,
            doing="calling it again",
            step="repeating",
            case=case,
        )
        if first := next(found, None):
            is_harmless = (
                not judged.pinned
                and first.cause in ("unsteady", "keeps-state")
                and _stays_sound(judged)
            )
            yield replace(first, status=Status.WARN) if is_harmless else first
            return


def _stays_sound(judged: Judged) -> bool:
    """Whether the laws on values hold after any earlier call, even though the bytes differ."""
    from dtypegate_suites.quantizers.by_values import laws

    steps = [
        cases.gaussian(judged.shape, judged.quantizer.plain.dtype, amax)
        for amax in (1, 900, 1, 0.01, 1, 1)
    ]
    try:
        return not any(laws.violations(judged.read(case)) for case in steps)
    except (Raised, Malformed, SizeMismatch):
        return False


def repeats_itself(
    quantize: Any, x: Any, is_stochastic: bool, is_linear: bool
) -> tuple[str, str] | None:
    def steady(result: Any) -> list[bytes]:
        return output_bytes(result)[1:] if is_stochastic else output_bytes(result)

    other = x * -16
    first = quantize(x)
    kept, expected = output_bytes(first), steady(first)
    if any(steady(quantize(x)) != expected for _ in range(4)):
        return "unsteady", "the same input gives other bytes from one call to the next"
    of_other = steady(quantize(other))
    if output_bytes(first) != kept:
        return (
            "buffer-reused",
            "a later call overwrites the result of an earlier one: a buffer is reused",
        )
    if is_linear and kept[1:] and of_other[-len(kept[1:]) :] == kept[1:]:
        return (
            "stale-scales",
            "values 16 times as large get the same scales: they are constant, or cached",
        )
    if steady(quantize(x)) != expected:
        return (
            "keeps-state",
            "the bytes depend on what was quantized before: state is kept between calls",
        )
    x *= -16
    if steady(quantize(x)) != of_other:
        return (
            "stale-cache",
            "a tensor that was changed in place gets its old answer: a cache is stale",
        )
    return None


CHECKS = (input_unchanged, repeatable)
