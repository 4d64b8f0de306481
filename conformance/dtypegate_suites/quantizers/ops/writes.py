"""Checking what a kernel writes to its arguments."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from dtypegate.authoring import Finding, Status
from dtypegate_suites.quantizers.calling import Quantizer
from dtypegate_suites.quantizers.cases import Case, varied
from dtypegate_suites.quantizers.ops.parsing import DELAYED, GEMM
from dtypegate_suites.quantizers.properties import check_property, compare_bytes
from dtypegate_suites.quantizers.raw import output_bytes, to_numpy


def judge_writes(quantizer: Quantizer) -> Iterator[Finding]:
    binding = quantizer.binding
    if len(binding.parameters) == 1:
        yield Finding(Status.SKIP, "x is its only argument; see numerics.input_unchanged")
        return
    rows, columns = quantizer.plain.shape
    shapes = [quantizer.plain.shape, (rows, 20 * columns), (rows + 1, columns + 2)]
    cases = [varied(quantizer.plain.shape, dtype) for dtype in quantizer.all_dtypes[1:]]
    cases += [varied(shape, quantizer.plain.dtype) for shape in shapes]
    tries = [(quantizer, case) for case in cases]
    tries += [
        (quantizer.bound_to(replace(binding, variant=variant)), quantizer.plain)
        for variant in binding.op.variants
        if variant.arguments.keys() & binding.op.writes.keys()
    ]
    for caller, case in tries:
        if caller.takes(case) and (first := next(_judge(caller, case), None)):
            variant = caller.binding.variant
            yield replace(first, message=f"{variant.text}, {first.message}") if variant else first
            return
    if binding.declared.scheme not in (DELAYED, GEMM):  # numerics.gemm finds stale scales
        yield from _judge_caches(quantizer)


def _judge_caches(quantizer: Quantizer) -> Iterator[Finding]:
    binding = quantizer.binding
    for finding in compare_bytes(
        quantizer,
        reads_its_arguments_anew,
        binding.kernel,
        binding.arguments,
        repr(binding.parameters),
        doing="calling it again with a changed argument",
        step="changed-argument",
        case=quantizer.unpadded,
    ):
        # The writes were checked already, so a skip here must not skip the whole check.
        if finding.status is not Status.SKIP:
            yield replace(
                finding,
                law="Optimizers and checkpoints change weights and scales in place.",
                remedy="Read each argument in every call, or key the cache on its `_version`.",
            )


def _judge(quantizer: Quantizer, case: Case) -> Iterator[Finding]:
    binding = quantizer.binding
    written = ", ".join(
        f"{name!r}: {binding.formula(formula, f'.writes[{name!r}]')}"
        for name, formula in binding.op.writes.items()
    )
    return check_property(
        quantizer,
        writes_what_it_should,
        binding.kernel,
        binding.arguments,
        repr(binding.parameters),
        f"{{{written}}}",
        doing=f"quantizing {case} again",
        step="quantizing",
        case=case,
    )


def writes_what_it_should(
    quantize: Any, x: Any, kernel: Any, arguments: Any, names: tuple[str, ...], written: Any
) -> tuple[str, str] | None:
    import torch

    given = arguments(x)
    before = [
        each.view(torch.uint8).clone() if each.itemsize == 1 else each.clone() for each in given
    ]
    wanted = {name: exact(x) for name, exact in written.items()}
    kernel(*given)
    for name, old, new in zip(names, before, given, strict=True):
        if name not in wanted:
            if name != "x" and to_numpy(old).tobytes() != to_numpy(new).tobytes():
                return f"argument-overwritten:{name}", f"the call overwrites its {name}"
            continue
        if torch.equal(old, new):
            return f"not-written:{name}", f"the call leaves its {name} as it was"
        exact, info = wanted[name].reshape(new.shape), torch.finfo(new.dtype)
        wrong = ~((new.double() - exact).abs() <= info.eps * (exact.abs() + info.tiny))
        if wrong.any():
            at = tuple(wrong.nonzero()[0].tolist())
            return (
                f"wrongly-written:{name}",
                f"after the call {name}{list(at)} is {new[at]:.6g}, not {exact[at]:.6g}",
            )
        growth = new.double().abs() - exact.abs()
        if (growth < 0).sum() > 100 + 10 * (growth > 0).sum():
            return f"truncated:{name}", f"the call rounds its {name} toward 0, not to nearest"
    return None


def reads_its_arguments_anew(
    quantize: Any, x: Any, kernel: Any, arguments: Any, names: tuple[str, ...]
) -> tuple[str, str] | None:
    for place, name in list(enumerate(names))[1:]:
        given = arguments(x.clone())
        if given[place].is_floating_point():
            kernel(*given)
            given[place].mul_(1.5)
            fresh = [each.clone() for each in given]
            if output_bytes(kernel(*given)) != output_bytes(kernel(*fresh)):
                return (
                    f"stale-argument:{name}",
                    f"once its {name} has changed in place, it gives another result than for a "
                    "copy: it keeps something from the call before",
                )
    return None
