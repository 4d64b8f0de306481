"""Showing one fault: the values on both sides, and the assertion that a repro ends with."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dtypegate_suites.oracle.elements import Array, decode
from dtypegate_suites.oracle.formats import E4M3, E8M0_NAN, FloatFormat
from dtypegate_suites.oracle.reference import Quantized
from dtypegate_suites.oracle.scaling import scale_values
from dtypegate_suites.suites.numerics.cases import literal
from dtypegate_suites.suites.numerics.compare import Comparison, Fault, Position

_MOST_SHOWN = 8


class Evidence(NamedTuple):
    #: One clause, with the wrong value and the right one.
    summary: str
    #: Statements that fail on the fault, given `codes`, `scales` and `amax`.
    assertion: list[str]


def unpacking(c: Comparison) -> list[str]:
    """Statements that call the subject and name its results."""
    names = ["codes", "scales", "amax"][: 3 if c.recipe.two_level else 2]
    call = "result = quantize(x)"
    if c.output.is_object:
        rest = [f"{', '.join(names)} = {', '.join(f'result.{name}' for name in names)}"]
    else:
        call, rest = f"{', '.join(names)} = quantize(x)" + "[:2]" * (len(names) == 2), []
    if c.case.view or not c.case.values.size or np.mod(c.case.shape, c.layout.block).any():
        refusal = ["except Exception:", "    raise SystemExit  # refusing such input is allowed"]
        return ["try:", f"    {call}", *refusal, *rest]
    return [call, *rest]


def evidence(c: Comparison, fault: Fault, at: Position) -> Evidence:
    if fault is Fault.SIZE:
        rows, columns = c.layout.code_shape
        sizes = rows * columns, 1, c.layout.scale_count, 4 if c.recipe.family == "fp8" else 1
        got = "codes.numel(), codes.element_size(), scales.numel(), scales.element_size()"
        return Evidence(
            f"{c.case} gives {c.output.description}, "
            f"where {c.recipe} has {c.output.misfit(c.recipe, c.case.shape)}",
            ["scales = torch.as_tensor(scales)", f"assert ({got}) == {sizes}"],
        )
    if fault is Fault.AMAX:
        wanted = literal(c.expected.amax)
        return Evidence(
            f"the amax is {c.actual.amax!s}, not {c.expected.amax!s}",
            [f'assert float(amax) == {wanted}, f"the amax is {{float(amax)}}"'],
        )
    if fault is Fault.PADDING:
        name, offset = c.stray_padding() or ("scales", 0)
        read = _byte(name, offset) + (" >> 4" if name == "codes" else "")
        return Evidence(
            f"for {c.case}, byte {offset} of the {name} is {getattr(c.output, name)[offset]:#04x}",
            [f"padding = {read}", 'assert padding == 0, f"the padding is {padding:#x}"'],
        )
    if fault is Fault.NAN_LOST:
        return _nan_lost(c, at)
    return _wrong_scale(c, at) if fault is Fault.SCALE else _wrong_code(c, at)


def sides(c: Comparison, at: Position) -> dict[str, str]:
    """The block around an element: its input, and what the recipe and the subject make of it."""
    if Fault.SIZE in c.faults or not c.case.values.size:
        return {"input": str(c.case)}
    values, block = c.case.seen, c.layout.block_at(at)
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
        scale = _scale_text(c, quantized.scales[c.layout.scale_at(at)])
        return f"scale {scale}, codes {codes}, which mean {meant}"

    return {
        "input": f"{c.case}: {shown}, {'and more' if more else 'the rest 0'}",
        "expected": side(c.expected) if c.expected.defined else "a scale that is not NaN",
        "actual": side(c.actual),
    }


def _wrong_code(c: Comparison, at: Position) -> Evidence:
    wanted, got = (_code_text(c, quantized.codes[at]) for quantized in (c.expected, c.actual))
    low, high = (int(bound[at]) for bound in c.code_bounds)
    allowed = sorted({int(c.expected.codes[at]), *range(low, high + 1)})
    test = f"== {allowed[0]:#04x}" if len(allowed) == 1 else f"in {allowed}"
    return Evidence(
        f"{c.case.seen[at]!s} gets the code {got}, not {wanted}",
        [_read_code(c, at), f'assert code {test}, f"the code is {{code:#04x}}"'],
    )


def _wrong_scale(c: Comparison, at: Position) -> Evidence:
    here = c.layout.scale_at(at)
    low, high = (literal(b[here]) if b.dtype == np.float32 else b[here] for b in c.scale_bounds)
    test = f"scale == {low}" if low == high else f"{low} <= scale <= {high}"
    summary = f"a block with amax {c.expected.block_amax[here]!s} gets the scale "
    summary += _scale_text(c, c.actual.scales[here])
    if c.expected.defined:
        summary += f", not {_scale_text(c, c.expected.scales[here])}"
    else:
        test = f"scale not in {_nan_codes(E4M3)}"
    return Evidence(summary, [_read_scale(c, at), f'assert {test}, f"the scale is {{scale}}"'])


def _nan_lost(c: Comparison, at: Position) -> Evidence:
    infinite = 'float("inf")'
    tests = {
        "fp8": [f"not scale < {infinite}"],
        "mx": [f"scale == {E8M0_NAN}"],
        "nvfp4": [f"scale in {_nan_codes(E4M3)}"],
    }[c.recipe.family]
    if codes := _nan_codes(c.recipe.element):
        tests.append(f"code in {codes}")
    if c.recipe.two_level:
        tests.append(f"not float(amax) < {infinite}")
    return Evidence(
        f"NaN at x[{at[0]}, {at[1]}] dequantizes to {c.actual.dequantize()[at]!s}",
        [_read_code(c, at), _read_scale(c, at), f'assert {" or ".join(tests)}, "NaN is lost"'],
    )


def _nan_codes(element: FloatFormat) -> list[int]:
    codes = np.arange(2**element.bits)
    return [int(code) for code in codes[~np.isfinite(decode(codes, element))]]


def _read_code(c: Comparison, at: Position) -> str:
    start = at[0] * c.layout.code_shape[1]
    if c.recipe.element.bits != 4:
        return f"code = {_byte('codes', start + at[1])}"
    return f"code = {_byte('codes', start + at[1] // 2)} {'>> 4' if at[1] % 2 else '& 0xF'}"


def _read_scale(c: Comparison, at: Position) -> str:
    offset = int(c.layout.scale_offsets()[c.layout.scale_at(at)])
    if c.recipe.family == "fp8":
        return f"scale = torch.as_tensor(scales).float().flatten()[{offset}].item()"
    return f"scale = {_byte('scales', offset)}"


def _byte(name: str, offset: int) -> str:
    return f"torch.as_tensor({name}).view(torch.uint8).flatten()[{offset}].item()"


def _code_text(c: Comparison, code: Array) -> str:
    return f"{code:#04x} ({decode(code, c.recipe.element):g})"


def _scale_text(c: Comparison, stored: Array) -> str:
    if c.recipe.family == "fp8":
        return str(stored)
    value = scale_values(c.recipe, np.asarray(stored))
    return f"byte {stored} ({'NaN' if np.isnan(value) else format(value, 'g')})"
