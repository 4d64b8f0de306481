"""Checks specific to ops: extra arguments, amax history, groups and output buffers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from dtypegate.authoring import Finding, SubjectInfo
from dtypegate_suites.quantizers.ops.parsing import DELAYED, GROUPED, MASKED, STATIC, declared_op
from dtypegate_suites.quantizers.records import unless_torch
from dtypegate_suites.suites.numerics.records import (
    FOR_OTHER_OPS,
    kernel_check,
    numerics_check,
    unless_scheme,
)

if TYPE_CHECKING:
    from dtypegate_suites.quantizers.calling import Quantizer
    from dtypegate_suites.quantizers.judged import Judged


def _unless_fused(subject: SubjectInfo) -> str | None:
    return None if declared_op(subject.spec).producer else FOR_OTHER_OPS


@numerics_check(
    "op",
    why="A norm with another eps, or an activation with its halves swapped, still looks plausible.",
    remedy="Compute the declared op.",
    skip_reason=_unless_fused,
    of_any_op=True,
)
def op(judged: Judged) -> Iterator[Finding]:
    """A fused kernel computes the op that it is declared to."""
    from dtypegate_suites.quantizers.ops.fused import judge_producer

    return judge_producer(judged)


@numerics_check(
    "arguments",
    why="Tests tend to use weights of 1 and small gates. Trained models have neither.",
    remedy="Convert each argument from its own dtype to float32, and take the amax of the result.",
    skip_reason=_unless_fused,
)
def arguments(judged: Judged) -> Iterator[Finding]:
    """A fused kernel is right for other weights, biases, residuals and gates too."""
    from dtypegate_suites.quantizers.ops.fused import judge_arguments

    return judge_arguments(judged)


@kernel_check(
    "writes",
    why="The next layer reads the residual, and the next call reads the weights and the scale.",
    remedy="Write only to the outputs. If the op adds a residual, store all of the sum there too.",
    skip_reason=lambda subject: None if subject.spec.op else FOR_OTHER_OPS,
)
def writes(quantizer: Quantizer) -> Iterator[Finding]:
    """A kernel updates the arguments that its op updates, and leaves the others unchanged."""
    from dtypegate_suites.quantizers.ops.writes import judge_writes

    return judge_writes(quantizer)


@kernel_check(
    "guards",
    why="Fresh memory is often zero and has spare room after it, so ordinary tests miss both "
    "unwritten elements and stray writes.",
    remedy="Round the grid up, and mask every store.",
    skip_reason=unless_torch,
)
def guards(quantizer: Quantizer) -> Iterator[Finding]:
    """A kernel writes every element of each output, and nothing outside it."""
    from dtypegate_suites.quantizers.ops.bounds import judge_bounds

    return judge_bounds(quantizer)


@numerics_check(
    "given_scale",
    why="In production, inputs exceed the calibrated range, and checkpoints store scales in any "
    "dtype.",
    remedy="Compute the codes with the given scale, and clamp before the cast.",
    skip_reason=unless_scheme(STATIC),
)
def given_scale(judged: Judged) -> Iterator[Finding]:
    """Under any given scale each code is the nearest, and values past the range saturate."""
    from dtypegate_suites.quantizers.ops.static import judge_given_scale

    return judge_given_scale(judged)


@numerics_check(
    "history",
    why="A scale that forgets too soon clips, and one that never forgets wastes the range.",
    remedy="Take the scale from the largest amax in the window, and advance the window once per "
    "step.",
    skip_reason=unless_scheme(DELAYED),
)
def history(judged: Judged) -> Iterator[Finding]:
    """A delayed scale follows the amaxes within its window, and leaves earlier results alone."""
    from dtypegate_suites.quantizers.ops.delayed import judge_history

    return judge_history(judged)


@numerics_check(
    "groups",
    why="Routing gives some experts no rows, and the end of the buffer holds stale data.",
    remedy="Start a new block at each offset and stop at the last, or raise on such offsets.",
    skip_reason=unless_scheme(GROUPED),
)
def groups(judged: Judged) -> Iterator[Finding]:
    """Each group is quantized as if alone, whatever lies past the last offset."""
    from dtypegate_suites.quantizers.ops.groups import judge_groups

    return judge_groups(judged)


@numerics_check(
    "dead_rows",
    why="An expert's dead (unused) rows hold stale data, which may include NaN.",
    remedy="Mask the loads of dead rows with 0 before they reach an amax.",
    skip_reason=unless_scheme(MASKED),
)
def dead_rows(judged: Judged) -> Iterator[Finding]:
    """Each expert's live rows are right, whatever its dead rows hold."""
    from dtypegate_suites.quantizers.ops.groups import judge_masks

    return judge_masks(judged)


CHECKS = (op, arguments, writes, guards, given_scale, history, groups, dead_rows)
