"""Judging kernels for a mixture of experts: rows in groups, and experts with dead rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from dtypegate.authoring import Finding, Status
from dtypegate_suites.oracle.layouts import Shape, round_up, row_major
from dtypegate_suites.quantizers.cases import Case, varied
from dtypegate_suites.quantizers.judged import Judged
from dtypegate_suites.quantizers.ops import calls
from dtypegate_suites.quantizers.ops.variations import Variation, judge_variation
from dtypegate_suites.quantizers.properties import check_property, compare_bytes
from dtypegate_suites.quantizers.raw import named_parts, to_numpy

_ALIGNED = [0, 128, 128, 384, 512, 512]
_UNALIGNED = [0, 37, 37, 38, 201, 201]
_HEIGHTS = (5, 1, 130, 301)
# More groups than a table of 256 holds, and more experts than two warps scan.
_MANY_GROUPS, _MANY_EXPERTS = 260, 68


def judge_groups(judged: Judged) -> Iterator[Finding]:
    quantizer, format = judged.quantizer, judged.format
    binding, dtype = quantizer.binding, quantizer.plain.dtype
    found: list[Finding] = []
    for ends in (_ALIGNED, _UNALIGNED):
        found = found or list(
            compare_bytes(
                quantizer,
                keeps_groups_apart,
                binding.kernel,
                binding.producer_arguments,
                repr(ends),
                doing=f"quantizing groups that end at rows {ends}",
                step="groups",
                case=varied((640, judged.shape[1]), dtype),
                on_error=lambda refusal: Status.WARN,
            )
        )
    yield from found
    if any(each.status is Status.FAIL for each in found):
        return
    is_tiled = format.layout.offset is not row_major and not format.layout.is_transposed
    # Libraries pad such scales in many ways, so they can be read only where no padding is needed.
    step = 128 if found or is_tiled or (format.block.rows or 1) > 1 else 1
    among = binding.wrapped(
        calls.as_a_group,
        others=round_up(37, step),
        block=tuple(format.block[:2]),
        layout="tiles" if is_tiled else "columns" if format.layout.is_transposed else "rows",
    )
    variation = Variation(
        id="groups",
        text="as one of several groups, some of them empty",
        binding=among,
        remedy="Find each group's rows and scales from the offsets, and stop at the last one.",
        unit=(step, judged.unit[1]),
    )
    shapes = dict.fromkeys((round_up(rows, step), judged.shape[1]) for rows in _HEIGHTS)
    cases = _cases(judged, list(shapes))
    yield from _among_few_or_many(judged, variation, cases, "groups", _MANY_GROUPS)
    if judged.detected.has_codes and format.block.rows is None:
        for finding in check_property(
            quantizer,
            writes_empty_scales,
            binding.kernel,
            binding.producer_arguments,
            doing="quantizing empty groups",
            step="empty-groups",
            case=varied((128, judged.shape[1]), dtype),
            status=Status.WARN,
        ):
            if finding.cause == "empty-scales-unwritten":  # a refusal was reported above
                yield replace(
                    finding,
                    law="Every scale is finite, since an idle expert's gradient is 0 times its "
                    "scale.",
                    remedy="Unless every consumer skips empty groups, give them a finite scale.",
                )


def _cases(judged: Judged, shapes: list[Shape]) -> list[Case]:
    """A case for each shape. The last has its amax in its last row, which a short loop misses."""
    dtype = judged.quantizer.plain.dtype
    return [
        *(varied(shape, dtype) for shape in shapes[:-1]),
        judged.varied(shapes[-1], dtype, (-1, -1)),
    ]


def _among_few_or_many(
    judged: Judged, few: Variation, cases: list[Case], noun: str, number: int
) -> list[Finding]:
    many = replace(
        few,
        id=f"many-{noun}",
        text=f"as one of {number} {noun}",
        binding=few.binding.changed("", **{noun: number}),
        remedy=f"Loop over all the {noun}, or raise if there are too many.",
        may_refuse=True,
    )
    return list(judge_variation(judged, few, cases)) or list(
        judge_variation(judged, many, cases[:1])
    )


def keeps_groups_apart(
    quantize: Any, x: Any, kernel: Any, arguments: Any, ends: list[int]
) -> tuple[str, str] | None:
    import torch

    def codes(x: Any) -> Any:
        offsets = torch.tensor(ends, dtype=torch.int32, device=x.device)
        return to_numpy(next(iter(named_parts(kernel(*arguments(x), offsets)).values())))

    usual, last = codes(x), ends[-1]
    for junk in (3e4, float("inf"), float("nan")):
        dirty = x.clone()
        dirty[last:] = junk
        if codes(dirty)[:last].tobytes() != usual[:last].tobytes():
            return (
                "junk-changes-live-rows",
                f"{junk:g} past the last offset changes the rows before it",
            )
    for start, stop in zip([0, *ends], ends, strict=False):
        others = x.clone()
        others[:, 0], others[start:stop] = 3e3, x[start:stop]
        others[last:] = x[last:]
        if codes(others)[start:stop].tobytes() != usual[start:stop].tobytes():
            return (
                "groups-share-a-scale",
                f"the codes of the group of rows {start} to {stop} depend on the other groups",
            )
    return None


def writes_empty_scales(
    quantize: Any, x: Any, kernel: Any, arguments: Any
) -> tuple[str, str] | None:
    import numpy
    import torch

    offsets = torch.tensor([0, len(x), len(x)], dtype=torch.int32, device=x.device)
    mode = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode("warn")  # torch.empty now returns NaN
    try:
        scales = named_parts(kernel(*arguments(x), offsets))["scales"]
    finally:
        torch.set_deterministic_debug_mode(mode)
    if not numpy.isfinite(to_numpy(scales)).all():
        return "empty-scales-unwritten", "the scale of an empty group is unwritten, or not finite"
    return None


def judge_masks(judged: Judged) -> Iterator[Finding]:
    quantizer = judged.quantizer
    binding, dtype = quantizer.binding, quantizer.plain.dtype
    shared: dict[str, Any] = {
        "doing": "quantizing experts with dead rows",
        "step": "dead-rows",
        "case": varied((128, judged.shape[1]), dtype),
    }
    sources = binding.kernel, binding.producer_arguments
    found = list(compare_bytes(quantizer, ignores_dead_rows, *sources, **shared))
    yield from found
    if any(each.status is Status.FAIL for each in found):
        return
    variation = Variation(
        id="dead-rows",
        text="as one of several experts, with NaN in the dead rows",
        binding=binding.wrapped(calls.as_an_expert, experts=5, junk=float("nan")),
        remedy="Take each expert's rows from its count, and index its scales by the full height.",
    )
    cases = _cases(judged, [(rows, judged.shape[1]) for rows in _HEIGHTS])
    yield from _among_few_or_many(judged, variation, cases, "experts", _MANY_EXPERTS)
    if judged.detected.has_codes:
        for finding in check_property(
            quantizer,
            writes_dead_scales,
            *sources,
            **shared,
            status=Status.WARN,
            on_error=lambda _: Status.SKIP,
        ):
            yield replace(
                finding,
                law="Every scale is finite, since a GEMM reads whole tiles of scales.",
                remedy="Unless every consumer masks them, write the scales of dead rows too.",
            )


def ignores_dead_rows(quantize: Any, x: Any, kernel: Any, arguments: Any) -> tuple[str, str] | None:
    import torch

    counts = torch.tensor([37, 0, len(x), 1], dtype=torch.int32, device=x.device)
    is_dead = torch.arange(len(x), device=x.device) >= counts[:, None]

    def live_codes(junk: float) -> bytes:
        stack = torch.stack([x.roll(n, 0) for n in range(4)]).masked_fill(is_dead[..., None], junk)
        codes = next(iter(named_parts(kernel(*arguments(stack), counts)).values()))
        return bytes(to_numpy(codes).reshape(4, len(x), -1)[~is_dead.cpu().numpy()].tobytes())

    usual = live_codes(0)
    for junk in (3e4, float("inf"), float("nan")):
        if live_codes(junk) != usual:
            return "junk-changes-live-rows", f"{junk:g} in dead rows changes the codes of live ones"
    return None


def writes_dead_scales(
    quantize: Any, x: Any, kernel: Any, arguments: Any
) -> tuple[str, str] | None:
    import numpy
    import torch

    counts = torch.tensor([37, 0], dtype=torch.int32, device=x.device)
    mode = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode("warn")  # torch.empty now returns NaN or set bits
    try:
        scales = named_parts(kernel(*arguments(torch.stack([x, x])), counts))["scales"]
    finally:
        torch.set_deterministic_debug_mode(mode)
    stored = to_numpy(scales)
    nan_bytes = [0x7F, 0xFF] if "e4m3" in str(scales.dtype) else [0xFF]
    is_junk = (
        numpy.isnan(stored)
        if stored.dtype.kind == "f"
        else numpy.isin(stored.view("u1"), nan_bytes)
    )
    if is_junk.any():
        return "dead-scales-unwritten", "the scales of dead rows are left unwritten, or are NaN"
    return None
