"""The evidence for one fault: the expected and actual values, and the repro's assertion."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from dtypegate_suites.oracle.elements import Array, decode
from dtypegate_suites.oracle.formats import IntFormat
from dtypegate_suites.oracle.reference import Quantized
from dtypegate_suites.oracle.storage import FLOAT_SCALE, Packing
from dtypegate_suites.quantizers.by_bytes.compare import ByteComparison, Mismatch, size_mismatch
from dtypegate_suites.quantizers.cases import Position, literal

_MOST_SHOWN = 8


class Evidence(NamedTuple):
    #: One clause, with the wrong value and the right one.
    summary: str
    #: Statements that fail on the fault, given the results as flat NumPy arrays.
    assertion: list[str]


def unpacking(c: ByteComparison) -> list[str]:
    """Statements that call the subject and name its results."""
    call, format = "result = quantize(x)", c.recipe.format
    parts = c.output.codes, c.output.scales, c.output.third(format)
    rest = [
        f"{name} = {'from_torch' if part.is_torch else 'to_numpy'}({part.source}).ravel()"
        for name, part in zip(format.outputs, parts, strict=False)
        if part
    ]
    if c.case.view or not c.case.values.size or np.mod(c.case.shape, c.tiling.block).any():
        refusal = ["except Exception:", "    raise SystemExit  # refusing such input is allowed"]
        return ["try:", f"    {call}", *refusal, *rest]
    return [call, *rest]


def evidence(c: ByteComparison, fault: Mismatch, at: Position) -> Evidence:
    if fault is Mismatch.SIZE:
        return _wrong_size(c)
    if fault is Mismatch.STRIDES:
        return _wrong_strides(c)
    if fault in (Mismatch.AMAX, Mismatch.ZERO_POINT):
        return _wrong_third(c, at)
    if fault is Mismatch.PADDING:
        name, offset = c.stray_padding() or ("scales", 0)
        found = c.output.parts[name].flat[offset]
        read = _read_scale_at(c, offset) if name == "scales" else _nibble(c, offset, odd=True)
        return Evidence(
            f"for {c.case}, entry {offset} of the {name} is {found}",
            [f"padding = {read}", 'assert padding == 0, f"the padding is {padding}"'],
        )
    if fault in (Mismatch.NAN_LOST, Mismatch.NAN_FROM_ZEROS):
        return _nan(c, at, wanted=fault is Mismatch.NAN_LOST)
    return _wrong_scale(c, at) if fault is Mismatch.SCALE else _wrong_code(c, at)


def sides(c: ByteComparison, at: Position) -> dict[str, str]:
    """The block around an element: its input, the recipe's result and the subject's."""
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
        "expected": side(c.expected)
        if c.expected.defined[c.tiling.scale_at(at)]
        else "finite values",
        "actual": side(c.actual),
    }


def _wrong_code(c: ByteComparison, at: Position) -> Evidence:
    wanted, got = (_code_text(c, quantized.codes[at]) for quantized in (c.expected, c.actual))
    low, high = (int(bound[at]) for bound in c.code_bounds)
    values = np.array(c.recipe.element.values)
    between = (min(values[[low, high]]) < values) & (values < max(values[[low, high]]))
    allowed = sorted({int(c.expected.codes[at]), low, high, *np.flatnonzero(between).tolist()})
    test = f"== {allowed[0]:#04x}" if len(allowed) == 1 else f"in {allowed}"
    return Evidence(
        f"{c.case.seen[at]!s} gets the code {got}, not {wanted}",
        [_read_code(c, at), f'assert code {test}, f"the code is {{code:#04x}}"'],
    )


def _wrong_scale(c: ByteComparison, at: Position) -> Evidence:
    here = c.tiling.scale_at(at)
    low, high = (literal(b[here]) if b.dtype == np.float32 else b[here] for b in c.scale_bounds)
    test = f"scale == {low}" if low == high else f"{low} <= scale <= {high}"
    got, wanted = (_scale_text(c, each.scales[here]) for each in (c.actual, c.expected))
    summary = (
        f"a block with amax {c.expected.block_amax[here]!s} gets the scale {got}, not {wanted}"
    )
    return Evidence(summary, [_read_scale(c, at), f'assert {test}, f"the scale is {{scale}}"'])


def _nan(c: ByteComparison, at: Position, *, wanted: bool) -> Evidence:
    scale, infinite = c.recipe.format.scale, 'float("inf")'
    tests = [f"scale in {_nan_scales(c)}" if scale.is_byte else f"not scale < {infinite}"]
    if codes := np.flatnonzero(~np.isfinite(c.recipe.element.values)).tolist():
        tests.append(f"code in {codes}")
    if c.recipe.format.two_level:
        tests.append(f"not {c.recipe.format.outputs[2]}[0] < {infinite}")
    reads = [_read_code(c, at), _read_scale(c, at), f"is_nan = {' or '.join(tests)}"]
    return Evidence(
        f"{c.case.seen[at]!s} at x[{at[0]}, {at[1]}] dequantizes to {c.actual.dequantize()[at]!s}",
        [*reads, 'assert is_nan, "NaN is lost"' if wanted else 'assert not is_nan, "it is NaN"'],
    )


def _nan_scales(c: ByteComparison) -> list[int]:
    values = c.recipe.format.scale.decode(np.arange(256, dtype=np.uint8))
    return [int(stored) for stored in np.flatnonzero(np.isnan(values))]


def _wrong_size(c: ByteComparison) -> Evidence:
    format, codes = c.recipe.format, math.prod(c.tiling.code_shape)
    unit = "size" if format.packing is Packing.VALUES else "nbytes"
    wanted = codes, c.tiling.scale_count * (1 if format.scale.is_byte else 4)
    lines = [f"assert (codes.{unit}, scales.nbytes) == {wanted}"]
    if format.third:
        count = math.prod(c.tiling.scale_shape) if format.has_zero_points else 1
        third = c.output.third(format) and f"{format.outputs[2]}.size == {count}"
        lines.append(f"assert {third or 'len(named_parts(result)) > 2'}")
    lacks = size_mismatch(c.output, c.recipe, c.case.shape)
    return Evidence(f"{c.case} gives {c.output}, where {c.recipe} has {lacks}", lines)


def _wrong_strides(c: ByteComparison) -> Evidence:
    shape, strides = c.wanted_strides() or ((0, 0), (0, 0))
    scales, name = c.output.scales, c.recipe.format.layout.name
    stride = "scales.stride({})" if scales.is_torch else "scales.strides[{}] // scales.itemsize"
    tests = [f"tuple(scales.shape) == {shape}"]
    tests += [f"{stride.format(axis)} == {strides[axis]}" for axis in (0, 1) if shape[axis] > 1]
    return Evidence(
        f"for {c.case} the scales have the shape {scales.array.shape} and the strides "
        f"{scales.strides}, where {name} has {shape} and {strides}",
        [f"scales = {scales.source}", f"assert {' and '.join(tests)}"],
    )


def _wrong_third(c: ByteComparison, at: Position) -> Evidence:
    format, wanted, got = c.recipe.format, c.expected.third, c.actual.third
    name, read = format.outputs[2], f"{format.outputs[2]}[0]"
    if format.has_zero_points:
        here, third = c.tiling.scale_at(at), c.output.third(format)
        signed = '.view("i1")' if third and third.dtype == "int8" else ""
        read = f"{name}{signed}[{np.ravel_multi_index(here, wanted.shape)}]"
        name, wanted, got = "zero point", wanted[here], got[here]
    name = name.replace("_", " ")
    return Evidence(
        f"the {name} is {got!s}, not {wanted!s}",
        [f"got = float({read})", f'assert got == {literal(wanted)}, f"the {name} is {{got}}"'],
    )


def _read_code(c: ByteComparison, at: Position) -> str:
    format, (row, column) = c.recipe.format, c.tiling.tiled_at(at)
    start = row * c.tiling.code_shape[1]
    if format.packing is Packing.VALUES:
        table = [literal(value) for value in format.element.values]
        value = f"float(codes[{start + column}])"
        return f"code = [repr(float(v)) for v in ({', '.join(table)})].index(repr({value}))"
    if format.packing.is_paired:
        return f"code = {_nibble(c, start + column // 2, odd=bool(column % 2))}"
    is_narrow = isinstance(format.element, IntFormat) and format.element.bits < 8
    return f"code = {_byte('codes', start + column)}{' & 0xF' if is_narrow else ''}"


def _nibble(c: ByteComparison, offset: int, *, odd: bool) -> str:
    is_high = odd == (c.recipe.format.packing is Packing.LOW)
    return f"{_byte('codes', offset)} {'>> 4' if is_high else '& 0xF'}"


def _read_scale(c: ByteComparison, at: Position) -> str:
    return f"scale = {_read_scale_at(c, int(c.tiling.scale_offsets()[c.tiling.scale_at(at)]))}"


def _read_scale_at(c: ByteComparison, offset: int) -> str:
    if c.recipe.format.scale is FLOAT_SCALE:
        return f"float(scales[{offset}])"
    return _byte("scales", offset)


def _byte(name: str, offset: int) -> str:
    return f'int({name}.view("u1")[{offset}])'


def _code_text(c: ByteComparison, code: Array) -> str:
    return f"{code:#04x} ({decode(code, c.recipe.element):g})"


def _scale_text(c: ByteComparison, stored: Array) -> str:
    if c.recipe.format.scale is FLOAT_SCALE:
        return str(stored)
    value = c.recipe.format.scale.decode(np.asarray(stored))
    return f"byte {stored} ({'NaN' if np.isnan(value) else format(value, 'g')})"
