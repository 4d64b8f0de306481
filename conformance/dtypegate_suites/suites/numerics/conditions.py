"""Checks on how the input is held and passed: strides, ranks, dtypes and the modes of torch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dtypegate.authoring import Finding, Status
from dtypegate_suites.oracle.formats import FLOAT16, INPUTS
from dtypegate_suites.quantizers.arrays import KINDS, MODES, PERMUTED, RANKS, ArrayKind
from dtypegate_suites.quantizers.errors import StopCheck
from dtypegate_suites.quantizers.lazy import properties, torch
from dtypegate_suites.quantizers.ops.parsing import GROUPED, MASKED
from dtypegate_suites.quantizers.raw import output_bytes
from dtypegate_suites.quantizers.records import scheme_of, unless_torch
from dtypegate_suites.suites.numerics.records import MATRICES, numerics_check, on_cases

if TYPE_CHECKING:
    from dtypegate_suites.quantizers.cases import Case
    from dtypegate_suites.quantizers.judged import Judged


@numerics_check(
    "strided",
    why="A kernel that assumes contiguous memory quantizes other values, with no error.",
    remedy="Use the strides, call `.contiguous()`, or raise.",
)
def strided(judged: Judged) -> Iterator[Finding]:
    """A strided view gives what its contiguous copy gives, or is refused."""
    return _viewed(judged, _views(judged).strided)


@numerics_check(
    "misaligned",
    why="Slices of a flat buffer are contiguous but unaligned, and vectorized loads fault on them.",
    remedy="Check the pointer's alignment and fall back to narrow loads.",
)
def misaligned(judged: Judged) -> Iterator[Finding]:
    """A tensor that starts at an odd address is right, or is refused."""
    return _viewed(judged, _views(judged).misaligned)


def _views(judged: Judged) -> ArrayKind:
    """An op's arguments reach JAX and MLX as copies."""
    spec = judged.quantizer.subject.spec
    return KINDS["jax" if spec.op and spec.array in ("jax", "mlx") else judged.quantizer.kind]


def _viewed(judged: Judged, views: Iterable[str]) -> Iterator[Finding]:
    shape, dtypes = judged.fitted((6, 256)), judged.quantizer.dtypes
    viewed = [replace(judged.everyday(shape, each), view=view) for each in dtypes for view in views]
    if viewed:
        yield from judged.judge(viewed)
    else:
        yield Finding(
            Status.SKIP, f"{judged.quantizer.subject.spec.array} arrays have no such views"
        )


@numerics_check(
    "ranks",
    why="Activations come as (batch, tokens, hidden), often straight from a transpose.",
    remedy="Flatten the leading dimensions with `reshape`, or raise on more than two.",
    skip_reason=lambda subject: (
        "its op fixes the rank of x" if scheme_of(subject.spec) in (GROUPED, MASKED) else None
    ),
)
def ranks(judged: Judged) -> Iterator[Finding]:
    """Input of 3 or 4 dimensions is right or is refused, and a view gives what its copy gives."""
    quantizer = judged.quantizer
    rows, columns = quantizer.unpadded.repeated_to(judged.shape).shape
    stacked = judged.varied((3 * rows, columns), quantizer.plain.dtype)
    found = _when_contiguous(judged, stacked)
    # Without a recipe, nothing promises support for more dimensions, so only warn.
    yield from found if judged.pinned else map(_as_warning, found)
    if any(finding.status is Status.FAIL for finding in found):
        return
    if quantizer.kind == "torch" and quantizer.takes(permuted := replace(stacked, view=PERMUTED)):
        yield from properties.check_property(
            quantizer,
            matches_its_copy,
            repr(judged.detected.is_stochastic),
            doing="quantizing a view and its copy",
            step="quantizing",
            case=permuted,
            is_whole=True,
            on_error=lambda refusal: Status.SKIP,
        )
    elif judged.detected.format.layout.is_transposed:
        yield Finding(Status.SKIP, "it takes no view of three dimensions")


def _when_contiguous(judged: Judged, stacked: Case) -> list[Finding]:
    from dtypegate_suites.quantizers.by_values.judge import judge_conditions

    contiguous = [replace(stacked, view=view) for view in RANKS if view != PERMUTED]
    try:
        if not judged.detected.format.layout.is_transposed:
            return list(judge_conditions(judged, contiguous))
        # Each matrix of a stack may have its scales transposed separately, so only look for GPU
        # faults.
        judged.quantizer.takes(contiguous[0])
    except StopCheck as stop:
        return [stop.finding]
    return []


def _as_warning(finding: Finding) -> Finding:
    if finding.status is not Status.FAIL:
        return finding
    return replace(
        finding,
        status=Status.WARN,
        remedy="If callers pass more than two dimensions, flatten them with `reshape`, or raise.",
    )


def matches_its_copy(quantize: Any, x: Any, is_stochastic: bool) -> tuple[str, str] | None:
    torch.manual_seed(0)
    of_view = output_bytes(quantize(x))
    torch.manual_seed(0)
    of_copy = output_bytes(quantize(x.contiguous()))
    if of_view[1:] != of_copy[1:] or (of_view[0] != of_copy[0] and not is_stochastic):
        return (
            "wrong-for-view",
            "a permuted view of three dimensions gives other bytes than its copy",
        )
    return None


@on_cases(
    "input_dtypes",
    why="Arithmetic in the input's own dtype rounds early, and overflows in float16.",
    remedy="Convert the input to float32 first.",
)
def input_dtypes(judged: Judged) -> Iterator[Case]:
    """Float32, bfloat16 and float16 input are each right, or are refused."""
    yield from (judged.everyday(judged.shape, dtype) for dtype in INPUTS.values())
    if judged.pinned and FLOAT16 in judged.quantizer.all_dtypes:
        for name in ("cast", "ties", "subnormals", "exponent_range", "nan"):
            yield from judged.pinned.cases(MATRICES[name], [FLOAT16])


@numerics_check(
    "modes",
    why="Training runs with gradients and autocast, and serving under inference_mode with "
    "another default dtype.",
    remedy="Pass a dtype to every tensor that you create, and take the same path in every mode.",
    skip_reason=unless_torch,
)
def modes(judged: Judged) -> Iterator[Finding]:
    """The result is right with gradients, inference mode, autocast or another default dtype."""
    from dtypegate_suites.quantizers.by_values.judge import judge_conditions

    everyday = [judged.varied(judged.shape, dtype) for dtype in judged.quantizer.all_dtypes]
    return judge_conditions(
        judged, (replace(case, mode=mode) for mode in MODES for case in everyday)
    )


CHECKS = (strided, misaligned, ranks, input_dtypes, modes)
