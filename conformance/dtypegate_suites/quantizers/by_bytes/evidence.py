"""Showing one fault: the values on both sides, and the assertion that a repro ends with."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dtypegate_suites.oracle.elements import Array, decode
from dtypegate_suites.oracle.reference import Quantized
from dtypegate_suites.oracle.storage import FLOAT_SCALE
from dtypegate_suites.quantizers.by_bytes.compare import ByteComparison, Mismatch, misfit
from dtypegate_suites.quantizers.cases import Position, literal

_MOST_SHOWN = 8


class Evidence(NamedTuple):
    #: One clause, with the wrong value and the right one.
    summary: str
    #: Statements that fail on the fault, given `codes`, `scales` and `amax`.
    assertion: list[str]


def unpacking(c: ByteComparison) -> list[str]:
    """Statements that call the subject and name its results."""
    names = c.recipe.format.outputs
    call = "result = quantize(x)"
    if c.output.is_object:
        rest = [f"{', '.join(names)} = {', '.join(f'result.{name}' for name in names)}"]
    else:
        call, rest = f"{', '.join(names)} = quantize(x)[:{len(names)}]", []
    if c.case.view or not c.case.values.size or np.mod(c.case.shape, c.tiling.block).any():
        refusal = ["except Exception:", "    raise SystemExit  # refusing such input is allowed"]
        return ["try:", f"    {call}", *refusal, *rest]
    return [call, *rest]


def evidence(c: ByteComparison, fault: Mismatch, at: Position) -> Evidence:
    if fault is Mismatch.SIZE:
        rows, columns = c.tiling.code_shape
        sizes = (
            rows * columns,
            1,
            c.tiling.scale_count,
            4 if c.recipe.format.scale is FLOAT_SCALE else 1,
        )
        got = "codes.numel(), codes.element_size(), scales.numel(), scales.element_size()"
        return Evidence(
            f"{c.case} gives {c.output}, "
            f"where {c.recipe} has {misfit(c.output, c.recipe, c.case.shape)}",
            ["scales = torch.as_tensor(scales)", f"assert ({got}) == {sizes}"],
        )
    if fault is Mismatch.AMAX:
        wanted = literal(c.expected.tensor_amax)
        return Evidence(
            f"the amax is {c.actual.third!s}, not {c.expected.tensor_amax!s}",
            [f'assert float(amax) == {wanted}, f"the amax is {{float(amax)}}"'],
        )
    if fault is Mismatch.PADDING:
        name, offset = c.stray_padding() or ("scales", 0)
        found = c.output.parts[name].flat[offset]
        read = _byte(name, offset) + (" >> 4" if name == "codes" else "")
        return Evidence(
            f"for {c.case}, byte {offset} of the {name} is {found:#04x}",
            [f"padding = {read}", 'assert padding == 0, f"the padding is {padding:#x}"'],
        )
    if fault in (Mismatch.NAN_LOST, Mismatch.NAN_FROM_ZEROS):
        return _nan(c, at, wanted=fault is Mismatch.NAN_LOST)
    return _wrong_scale(c, at) if fault is Mismatch.SCALE else _wrong_code(c, at)


def sides(c: ByteComparison, at: Position) -> dict[str, str]:
    """The block around an element: its input, and what the recipe and the subject make of it."""
    if Mismatch.SIZE in c.faults or not c.case.values.size:
        return {"input": str(c.case)}
    values, block = c.case.seen, c.tiling.block_at(at)
    others = np.argwhere(values[block] != 0)[:_MOST_SHOWN] + np.array(
        [each.start for each in block]
    )
    places = sorted(list(dict.fromkeys([at, *((int(r), int(k)) for r, k in others)]))[:_MOST_SHOWN])
    shown = ", ".join(f"x[{row}, {column}] = {values[row, column]!s}" for row, column in places)
    more = np.count_nonzero(values) > np.count_nonzero([values[place] for place in places])

    def side(quantized: Quantized) -> str:
        codes = " ".join(f"{quantized.codes[place]:#04x}" for place in places)
        restored = quantized.dequantize()
        meant = ", ".join(str(restored[place]) for place in places)
        scale = _scale_text(c, quantized.scales[c.tiling.scale_at(at)])
        return f"scale {scale}, codes {codes}, which mean {meant}"

    return {
        "input": f"{c.case}: {shown}, {'and more' if more else 'the rest 0'}",
        "expected": side(c.expected) if c.expected.defined else "a scale that is not NaN",
        "actual": side(c.actual),
    }


def _wrong_code(c: ByteComparison, at: Position) -> Evidence:
    wanted, got = (_code_text(c, quantized.codes[at]) for quantized in (c.expected, c.actual))
    low, high = (int(bound[at]) for bound in c.code_bounds)
    allowed = sorted({int(c.expected.codes[at]), *range(low, high + 1)})
    test = f"== {allowed[0]:#04x}" if len(allowed) == 1 else f"in {allowed}"
    return Evidence(
        f"{c.case.seen[at]!s} gets the code {got}, not {wanted}",
        [_read_code(c, at), f'assert code {test}, f"the code is {{code:#04x}}"'],
    )


def _wrong_scale(c: ByteComparison, at: Position) -> Evidence:
    here = c.tiling.scale_at(at)
    low, high = (literal(b[here]) if b.dtype == np.float32 else b[here] for b in c.scale_bounds)
    test = f"scale == {low}" if low == high else f"{low} <= scale <= {high}"
    summary = f"a block with amax {c.expected.block_amax[here]!s} gets the scale "
    summary += _scale_text(c, c.actual.scales[here])
    if c.expected.defined:
        summary += f", not {_scale_text(c, c.expected.scales[here])}"
    else:
        test = f"scale not in {_nan_scales(c)}"
    return Evidence(summary, [_read_scale(c, at), f'assert {test}, f"the scale is {{scale}}"'])


def _nan(c: ByteComparison, at: Position, *, wanted: bool) -> Evidence:
    scale, infinite = c.recipe.format.scale, 'float("inf")'
    tests = [f"scale in {_nan_scales(c)}" if scale.is_byte else f"not scale < {infinite}"]
    if codes := np.flatnonzero(~np.isfinite(c.recipe.element.values)).tolist():
        tests.append(f"code in {codes}")
    if c.recipe.format.two_level:
        tests.append(f"not float(amax) < {infinite}")
    reads = [_read_code(c, at), _read_scale(c, at), f"is_nan = {' or '.join(tests)}"]
    return Evidence(
        f"{c.case.seen[at]!s} at x[{at[0]}, {at[1]}] dequantizes to {c.actual.dequantize()[at]!s}",
        [*reads, 'assert is_nan, "NaN is lost"' if wanted else 'assert not is_nan, "it is NaN"'],
    )


def _nan_scales(c: ByteComparison) -> list[int]:
    values = c.recipe.format.scale.decode(np.arange(256, dtype=np.uint8))
    return [int(stored) for stored in np.flatnonzero(np.isnan(values))]


def _read_code(c: ByteComparison, at: Position) -> str:
    start = at[0] * c.tiling.code_shape[1]
    if c.recipe.element.bits != 4:
        return f"code = {_byte('codes', start + at[1])}"
    return f"code = {_byte('codes', start + at[1] // 2)} {'>> 4' if at[1] % 2 else '& 0xF'}"


def _read_scale(c: ByteComparison, at: Position) -> str:
    offset = int(c.tiling.scale_offsets()[c.tiling.scale_at(at)])
    if c.recipe.format.scale is FLOAT_SCALE:
        return f"scale = torch.as_tensor(scales).float().flatten()[{offset}].item()"
    return f"scale = {_byte('scales', offset)}"


def _byte(name: str, offset: int) -> str:
    return f"torch.as_tensor({name}).view(torch.uint8).flatten()[{offset}].item()"


def _code_text(c: ByteComparison, code: Array) -> str:
    return f"{code:#04x} ({decode(code, c.recipe.element):g})"


def _scale_text(c: ByteComparison, stored: Array) -> str:
    if c.recipe.format.scale is FLOAT_SCALE:
        return str(stored)
    value = c.recipe.format.scale.decode(np.asarray(stored))
    return f"byte {stored} ({'NaN' if np.isnan(value) else format(value, 'g')})"
