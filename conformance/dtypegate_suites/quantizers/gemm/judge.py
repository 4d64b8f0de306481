"""Running trials through a GEMM, and turning wrong products into findings."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from dtypegate.authoring import Finding, Status
from dtypegate_suites.oracle.formats import E4M3
from dtypegate_suites.quantizers import refusals
from dtypegate_suites.quantizers.errors import Crashed, Malformed, Raised
from dtypegate_suites.quantizers.gemm.mistakes import Mistake, find_mistake
from dtypegate_suites.quantizers.gemm.trials import (
    A_RUN_A_ROW,
    ARGUMENTS,
    EVERY_CODE,
    FINE_SCALES,
    HUGE_SCALES,
    LATER_CALL,
    ONE_A_ROW,
    POSITIVE,
    SMALL,
    TINY_SCALES,
    ZERO_SCALES,
    Gemm,
    Product,
    Size,
    Trial,
)
from dtypegate_suites.quantizers.ops.guards import NAN_BYTE

#: How far a sum of positive terms may drift.
MOST_DRIFT = 0.01
# A low-precision accumulator keeps the error below this, if the terms have both signs.
_INEXACT = 0.1
# Gradients have extreme scales, and some quantizers give a block of zeros the scale 0. A kernel may
# never be given either, so these only warn.
_FAR = Status.WARN, "wrong-for-far-scales", "If such scales occur, keep them out of float16."
_CONDITIONS = {
    LATER_CALL: (Status.FAIL, "result-overwritten", "Allocate a new result for each call."),
    FINE_SCALES: (Status.FAIL, "rounds-scales", "Apply the scales as they are stored."),
    ZERO_SCALES: (
        Status.WARN,
        "wrong-for-zero-scales",
        "If a scale may be 0, do not divide by it.",
    ),
    TINY_SCALES: _FAR,
    HUGE_SCALES: _FAR,
}
_VIEWS = {"transposed": "a transposed view", "sliced": "a slice of wider rows"}
_WRONG_ANYWAY = Finding(Status.SKIP, "it is wrong on plain operands too; see numerics.gemm")


def _both_ways(size: Size) -> list[Trial]:
    return [Trial(size, fills) for fills in ((ONE_A_ROW, SMALL), (SMALL, ONE_A_ROW))]


def judge_plain(gemm: Gemm) -> Iterator[Finding]:
    sizes = [
        gemm.plain,
        gemm.whole(128, 128, 128),
        gemm.whole(640, 256, 1152),
        gemm.whole(128, 256, 7168),
    ]
    trials = [trial for size in sizes for trial in _both_ways(size)]
    trials += [
        Trial(gemm.plain, fills) for fills in ((ONE_A_ROW, EVERY_CODE), (EVERY_CODE, ONE_A_ROW))
    ]
    trials += [
        Trial(gemm.whole(128, 128, 7168), (SMALL, A_RUN_A_ROW)),
        Trial(gemm.whole(4224, 128, 128)),
        Trial(gemm.whole(128, 4224, 128), (SMALL, ONE_A_ROW)),
    ]
    found = list(_judge(gemm, [*trials, Trial(gemm.plain, (SMALL, SMALL))], "wrong-product"))
    yield from found
    if all(each.status is not Status.FAIL for each in found):
        yield from _judge_conditions(gemm)


def _judge_conditions(gemm: Gemm) -> Iterator[Finding]:
    conditions = [LATER_CALL]
    if any(each.takes_any_scale for each in gemm.storages):
        conditions += [FINE_SCALES, ZERO_SCALES]
    if all(each.recipe.format.scale.format is not E4M3 for each in gemm.storages):
        conditions += [TINY_SCALES, HUGE_SCALES]
    found: dict[str, Finding] = {}
    for condition in conditions:
        status, cause, remedy = _CONDITIONS[condition]
        for each in _judge(gemm, [Trial(gemm.whole(128, 128, 256), condition=condition)], cause):
            if each.status is Status.FAIL:
                found.setdefault(cause, replace(each, status=status, remedy=remedy))
        if any(each.status is Status.FAIL for each in found.values()):
            break
    yield from found.values()


def judge_ragged(gemm: Gemm) -> Iterator[Finding]:
    if _is_wrong(gemm, Trial(gemm.plain)):
        return iter([_WRONG_ANYWAY])
    m, n, k = gemm.whole(128, 256, 384)
    # Matrix units want multiples of 16, so a kernel that refuses other sizes is tried on those.
    sizes = [(rows, n, k) for rows in (1, 3, 7, 12, 20, 50, 100, m + 4, m + 37, 0)]
    sizes += [(m, columns, k) for columns in (16, n + 48, n + 3)]
    sizes += [(m, n, depth) for depth in (k + 16, k + 96, k + 2, 32)] + [(37, n + 16, k + 32)]
    trials = [trial for size in sizes for trial in _both_ways(Size(*size))]
    # For a few tokens, kernels split a long K among their threads.
    for rows in (1, 16):
        long = Size(rows, *gemm.whole(1, 128, 4096)[1:])
        trials += [Trial(long, (SMALL, fill)) for fill in (ONE_A_ROW, A_RUN_A_ROW)]
    return _judge(gemm, trials, "wrong-when-ragged")


def judge_views(gemm: Gemm) -> Iterator[Finding]:
    if _is_wrong(gemm, Trial(gemm.plain)):
        yield _WRONG_ANYWAY
        return
    free = [True, gemm.storages[0].has_free_strides, True, gemm.storages[1].has_free_strides]
    views = [
        (name, way)
        for name, is_free in zip(ARGUMENTS, free, strict=True)
        if is_free
        for way in _VIEWS
    ]
    yield from _judge(gemm, [Trial(gemm.plain, view=view) for view in views], "wrong-for-view")
    layouts = [each.recipe.format.layout for each in gemm.storages]
    for size in (gemm.whole(20, 48, 256), gemm.whole(128, 128, 160)):
        if any(each.multiple != (1, 1) for each in layouts) and not _is_wrong(gemm, Trial(size)):
            for finding in _judge(gemm, [Trial(size, padding=NAN_BYTE)], "reads-padding"):
                if finding.status is Status.FAIL:
                    # In this layout quantizers must zero the padding, so reading it only warns.
                    must_be_zero = any(each.pads_with_zeros for each in layouts)
                    yield replace(finding, status=Status.WARN) if must_be_zero else finding
                    return


def judge_drift(gemm: Gemm) -> Iterator[Finding]:
    if _is_wrong(gemm, Trial(gemm.plain)):
        yield _WRONG_ANYWAY
        return
    drifts = {}
    for depth in (4096, 16384):
        with contextlib.suppress(Raised, Malformed):
            product = gemm.run(trial := Trial(gemm.whole(128, 128, depth), (POSITIVE, POSITIVE)))
            drifts[trial] = float(np.abs(product.got / product.wanted - 1).mean())
    figures = " and ".join(
        f"{f'{drift:.2%} off' if np.isfinite(drift) else 'not finite'} at K={trial.size.k}"
        for trial, drift in drifts.items()
    )
    if not drifts:
        yield Finding(Status.SKIP, "it takes no K of 4096 or more")
    elif all(drift <= MOST_DRIFT for drift in drifts.values()):
        yield Finding(Status.PASS, f"sums of positive terms are {figures}")
    else:
        test = f'assert drift <= {MOST_DRIFT}, f"it is {{drift:.1%}} off"'
        yield Finding(
            Status.WARN if np.isfinite(list(drifts.values())).all() else Status.FAIL,
            f"long sums drift: with positive terms they are {figures}",
            cause="drifts",
            repro=gemm.program(list(drifts)[-1], "drift = abs(got / wanted - 1).mean()", test),
        )


def _is_wrong(gemm: Gemm, trial: Trial) -> bool:
    try:
        return bool(gemm.run(trial).wrong.any())
    except (Raised, Malformed):
        return False


def _judge(gemm: Gemm, trials: Iterable[Trial], cause: str) -> Iterator[Finding]:
    """A finding for each known mistake, or else one for a wrong product; then any refusals."""
    found: dict[str, Finding] = {}
    refused: dict[str, tuple[Trial, Exception]] = {}
    wrong_sizes = set()
    for trial in trials:
        if (trial.size, trial.view) in wrong_sizes:
            continue
        try:
            product = gemm.run(trial)
        except Crashed:
            break
        except Raised as refusal:
            refused.setdefault(_described(trial), (trial, refusal))
        except Malformed as error:
            test = f"assert got.shape == {trial.size[:2]}, got.shape"
            finding = Finding(
                Status.FAIL,
                f"it returns {error}",
                cause="wrong-size",
                repro=gemm.program(trial, test),
            )
            found.setdefault(finding.cause, finding)
        else:
            if product.wrong.any():
                wrong_sizes.add((trial.size, trial.view))
                mistake = find_mistake(product)
                # An unexplained error may be another effect of a mistake that was already reported.
                if (mistake.id not in found) if mistake else not found:
                    finding = _finding(gemm, product, mistake, cause)
                    found[finding.cause] = finding
    yield from found.values()
    if refused:
        trial, first = next(iter(refused.values()))
        more = " and more" if len(refused) > 2 else ""
        message = f"it refuses {'; '.join(list(refused)[:2])}{more}: {first}"
        yield refusals.warning(message, "views" if trial.view else "sizes", gemm.program(trial))


def _described(trial: Trial) -> str:
    if trial.condition:
        return trial.condition
    if trial.view:
        return f"{_VIEWS[trial.view[1]]} for {trial.view[0]}"
    return f"{trial.size}" + (" and NaN in the padding of the scales" if trial.padding else "")


def _finding(gemm: Gemm, product: Product, mistake: Mistake | None, cause: str) -> Finding:
    if product.trial.fills == (SMALL, SMALL) and not mistake and product.error < _INEXACT:
        return Finding(
            Status.WARN,
            f"sums that are exact in float32 are {product.error:.2%} off with "
            f"{product.trial.size}: it rounds before the end, as a narrower accumulator does",
            cause="drifts",
            repro=gemm.program(
                product.trial,
                f"assert (abs(got - wanted) <= {product.rounding} * abs(wanted)).all()",
            ),
            remedy="Add each block's partial sum to a float32 accumulator.",
        )
    product, mistake = _shrunk(gemm, product, mistake)
    row, column = np.argwhere(product.wrong)[0]
    at = f"[{row}, {column}]"
    test = f"assert abs(got{at} - wanted{at}) <= {product.rounding} * abs(wanted{at})"
    wrong = f"{product.wrong.sum()} of {product.wrong.size} elements are wrong"
    what = mistake.text if mistake else "the product is wrong"
    if EVERY_CODE in product.trial.fills:
        what += " for some codes, though not for small integers"
    return Finding(
        Status.FAIL,
        f"{what}: with {_described(product.trial)}, "
        f"{wrong}, and c{at} is {product.got[row, column]:g}, not {product.wanted[row, column]:g}",
        cause=mistake.id if mistake else cause,
        repro=gemm.program(product.trial, f'{test}, f"{{got{at}}}, not {{wanted{at}}}"'),
        remedy=mistake.remedy if mistake else "",
    )


def _shrunk(
    gemm: Gemm, product: Product, mistake: Mistake | None
) -> tuple[Product, Mistake | None]:
    """Halve each size in whole blocks, for as long as the same mistake shows."""
    for axis, unit in enumerate(int(np.lcm(each, 16)) for each in gemm.unit):
        while cut := (product.trial.size[axis] // unit // 2) * unit:
            size = Size(*(n - cut * (i == axis) for i, n in enumerate(product.trial.size)))
            try:
                smaller = gemm.run(replace(product.trial, size=size))
            except (Raised, Malformed):
                break
            again = find_mistake(smaller) if mistake else None
            if not smaller.wrong.any() or (mistake and not _is_same(again, mistake)):
                break
            product, mistake = smaller, again
    return product, mistake


def _is_same(one: Mistake | None, other: Mistake) -> bool:
    """Whether two mistakes are the same, ignoring the sizes in the text of a dropped tail."""
    return (
        one is not None
        and one.text.partition(": the last")[0] == other.text.partition(": the last")[0]
    )
