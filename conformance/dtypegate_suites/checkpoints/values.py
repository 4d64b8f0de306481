"""Scanning one matrix or tensor for invalid scales and codes, and measuring its magnitude."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from dtypegate.authoring import Status, count
from dtypegate_suites.checkpoints import reading
from dtypegate_suites.checkpoints.faults import Fault
from dtypegate_suites.checkpoints.files import Tensor
from dtypegate_suites.checkpoints.layers import Layer, split
from dtypegate_suites.checkpoints.matrix import (
    Matrix,
    bands,
    gather,
    global_scale,
    input_factors,
    matrix_of,
    sample,
)
from dtypegate_suites.checkpoints.names import leaf
from dtypegate_suites.oracle.elements import Array, levels
from dtypegate_suites.oracle.formats import IntFormat
from dtypegate_suites.oracle.storage import Third

_SAMPLE_ELEMENTS = 2**15
_OTHER_SCALES = {
    *("input_scale", "input_global_scale", "activation_scale", "pre_quant_scale"),
    *("weight_scale_2", "k_scale", "v_scale", "q_scale", "kv_scale"),
}
# The first bit pattern, less the sign, that is not finite.
_NOT_FINITE = {"F8_E4M3": 0x7F, "F8_E5M2": 0x7C, "BF16": 0x7F80, "F16": 0x7C00, "F32": 0x7F800000}
_SMALLEST_E8M0 = 2.0**-127
_BEYOND_ANY_WEIGHT = 1e4

#: By cause: what to call such values, and how to find them.
Tests = dict[str, tuple[str, Callable[[Array], Array]]]

_SCALE_TESTS: Tests = {
    "nan-scale": ("NaN", np.isnan),
    "infinite-scale": ("infinite", np.isinf),
    "negative-scale": ("negative", lambda values: (values < 0) & np.isfinite(values)),
}
_ZERO_TEST: Tests = {"zero-scale": ("zero", lambda values: values == 0)}
_POWER_TEST: Tests = {
    "not-power-of-two": (
        "not powers of two, though the config declares ue8m0",
        lambda values: (np.frexp(values)[0] > 0.5) & np.isfinite(values),
    )
}


class Profile(NamedTuple):
    """Statistics of a sample of a matrix's rows."""

    rms: float
    mean: float
    #: The shares of the codes that are the lowest and the highest, blocks of zeros aside.
    ends: tuple[float, float]
    #: What `rms` would be with the scales, or the global scale, inverted. 0 if not tried.
    rms_if_inverted: float
    #: The matrix's largest value if that is implausibly large for a weight, else 0.
    peak: float


class Scan(NamedTuple):
    scale_faults: list[Fault]
    code_faults: list[Fault]
    #: None if a fault makes the values meaningless.
    profile: Profile | None = None


def scan_matrix(layer: Layer, index: int) -> Scan:
    scheme = layer.scheme
    others = [t for part, t in layer.parts.items() if part != scheme.global_scale and not index]
    scans = [
        scan_tensor(t, layer.name) for t in others if not layer.is_readable or _is_extra(layer, t)
    ]
    scale_faults = [fault for each in scans for fault in each.scale_faults]
    code_faults = [fault for each in scans for fault in each.code_faults]
    if not layer.is_readable:
        return Scan(scale_faults, code_faults)
    matrix = matrix_of(layer, index)
    codes = list(_code_faults(layer, index, matrix))
    scales = list(_scale_faults(layer, index, matrix, can_decode=not codes))
    corrupt = any(each.status is Status.FAIL and each.cause not in _POWER_TEST for each in scales)
    corrupt |= bool(codes) or any(each.cause.endswith("pre_quant_scale") for each in scale_faults)
    profile = None if corrupt else _profile(layer, matrix, _peak(layer, index, matrix))
    return Scan(scales + scale_faults, codes + code_faults, profile)


def _is_extra(layer: Layer, tensor: Tensor) -> bool:
    own = (layer.parts[part.name] for part in (layer.scheme.codes, layer.scheme.scales))
    return tensor not in own


def scan_tensor(tensor: Tensor, member: str) -> Scan:
    """For a tensor that is neither the codes nor the scales of a weight that can be read."""
    if tensor.dtype not in _NOT_FINITE:
        return Scan([], [])
    if (part := split(tensor.name)[1]) in _OTHER_SCALES:
        faults = _faults_in(tensor, member, _SCALE_TESTS | _ZERO_TEST)
        return Scan([each._replace(cause=f"{each.cause}:{part}") for each in faults], [])
    is_an_end = tensor.name.endswith(("embed_tokens.weight", "lm_head.weight"))
    if is_an_end and not any(piece.any() for _, piece in reading.pieces(tensor)):
        return Scan([], [Fault("zeros", [member], f"{tensor.name} is all zeros")])
    if _is_finite(tensor):
        return Scan([], [])
    tests: Tests = {"nan-value": ("NaN", np.isnan)}
    if leaf(tensor.name) in ("weight", "bias"):  # masks and clamps may well be infinite
        tests["infinite-value"] = "infinite", np.isinf
    return Scan([], list(_faults_in(tensor, member, tests)))


def _is_finite(tensor: Tensor, first: int = 0, count: int | None = None) -> bool:
    for _, piece in reading.pieces(tensor, first, count):
        bits = piece.view(f"<u{piece.itemsize}")
        bits &= 2 ** (8 * piece.itemsize - 1) - 1
        if bits.max() >= _NOT_FINITE[tensor.dtype]:
            return False
    return True


def _are_ordinary(tensor: Tensor, first: int, count: int) -> bool:
    """Whether some scales are all positive and finite, by their bits alone."""
    limit = _NOT_FINITE.get(tensor.dtype, 255 if tensor.dtype != "F64" else 0)
    bits = (piece.view(f"<u{piece.itemsize}") for _, piece in reading.pieces(tensor, first, count))
    return all(each.min() > 0 and each.max() < limit for each in bits)


def _faults_in(
    tensor: Tensor, member: str, tests: Tests, first: int = 0, length: int | None = None
) -> Iterator[Fault]:
    """A fault for each test that finds something."""
    counts = dict.fromkeys(tests, 0)
    places: dict[str, int] = {}
    for start, piece in reading.pieces(tensor, first, length):
        values = reading.floats(piece, tensor.dtype)
        for cause, (_, test) in tests.items():
            if number := int(np.count_nonzero(found := test(values))):
                counts[cause] += number
                places.setdefault(cause, start + int(found.argmax()))
    for cause, place in places.items():
        total = tensor.elements if length is None else length
        yield _fault_at(tensor, place, member, cause, tests[cause][0], counts[cause], total)


def _fault_at(
    tensor: Tensor, place: int, member: str, cause: str, what: str, number: int, total: int
) -> Fault:
    stored = reading.read(tensor, place, 1)
    where = [int(each) for each in np.unravel_index(place, tensor.shape or (1,))]
    shown = (
        f"0x{stored[0]:02X}" if stored.itemsize == 1 else reading.floats(stored, tensor.dtype)[0]
    )
    text = f"{tensor.name} is {what}"
    if tensor.elements > 1:
        text = f"in {tensor.name}, {number:,} of {count(total, 'value')} "
        text += f"{'is' if number == 1 else 'are'} {what}; the first is {shown!s} at {where}"
    repro = (
        f"file.seek(header[{tensor.name!r}]['data_offsets'][0] + {place * stored.itemsize}, 1)\n"
        f"    assert file.read({stored.itemsize}).hex() != {stored.tobytes().hex()!r}"
    )
    return Fault(cause, [member], text, repro=(tensor.file, repro))


def _share(tensor: Tensor, layer: Layer, index: int) -> tuple[int, int]:
    """The first element and the number of those that belong to one matrix of a stack."""
    length = max(1, tensor.elements // layer.matrices)
    return index * length % tensor.elements, length


def _code_faults(layer: Layer, index: int, matrix: Matrix) -> Iterator[Fault]:
    codes = layer.parts[layer.scheme.codes.name]
    # Every bit pattern of the other element types is a number.
    if codes.dtype in reading.FP8 and not _is_finite(codes, *_share(codes, layer, index)):
        tests: Tests = {"nan-code": ("NaN", np.isnan)}
        yield from _faults_in(codes, layer.name, tests, *_share(codes, layer, index))
    groups, most = matrix.groups, layer.grid[1] - 1
    if groups is not None and not 0 <= groups.min() <= groups.max() <= most:
        text = f"{layer.name}.{layer.scheme.group_index} runs from {groups.min()} to {groups.max()}"
        yield Fault("group-index", [layer.name], f"{text}, but the groups are 0 to {most}")


def _scale_faults(layer: Layer, index: int, matrix: Matrix, *, can_decode: bool) -> Iterator[Fault]:
    scheme = layer.scheme
    if scheme.global_scale and not 0 < (value := global_scale(layer, index)) < math.inf:
        # A zero that multiplies is what a weight of zeros gives.
        is_empty = value == 0 and scheme.format.third is not Third.DIVIDES and can_decode
        if not is_empty or any(matrix.steps(*band).any() for band in bands(layer.shape)):
            tensor = layer.parts[scheme.global_scale]
            share = _share(tensor, layer, index)
            for fault in _faults_in(tensor, layer.name, _SCALE_TESTS | _ZERO_TEST, *share):
                yield fault._replace(cause=f"{fault.cause}:{scheme.global_scale}")
    scales = layer.parts[scheme.scales.name]
    first, length = _share(scales, layer, index)
    is_ordinary = _are_ordinary(scales, first, length)
    tests = {} if is_ordinary else dict(_SCALE_TESTS)
    tests |= _POWER_TEST if scheme.has_power_of_two_scales else {}
    for fault in _faults_in(scales, layer.name, tests, first, length) if tests else ():
        if fault.cause == "negative-scale" and _are_signed(matrix):
            text = "about half the scales are negative, as AutoRound's are on purpose"
            fault = Fault("signed-scales", [layer.name], text, Status.PASS)
        yield fault if fault.cause in _POWER_TEST else fault._replace(cause=f"{fault.cause}:weight")
    if not is_ordinary and can_decode:
        yield from _lost_blocks(layer, index, matrix)


def _are_signed(matrix: Matrix) -> bool:
    """Whether scales are signed on purpose, so that a block's amax can use the lowest integer."""
    if not isinstance(matrix.format.element, IntFormat) or math.prod(matrix.grid) < 64:
        return False
    negative = sum(np.count_nonzero(matrix.scales(*band) < 0) for band in bands(matrix.grid))
    return bool(0.3 < negative / math.prod(matrix.grid) < 0.7)


def _lost_blocks(layer: Layer, index: int, matrix: Matrix) -> Iterator[Fault]:
    """Zero scales over codes that are not zero. E8M0 has no zero, so its least value stands in."""
    scales = layer.parts[layer.scheme.scales.name]
    zero = _SMALLEST_E8M0 if scales.dtype in ("U8", "F8_E8M0") else 0
    (height, width), lost, where = matrix.format.block.on(matrix.shape), 0, (0, 0)
    for a, b in bands(matrix.shape):
        if not (matrix.scales(a // height, (b - 1) // height + 1) == zero).any():
            continue
        found = (matrix.per_element(matrix.scales, a, b) == zero) & (matrix.steps(a, b) != 0)
        if not lost and found.any():
            row, column = divmod(int(found.argmax()), matrix.shape[1])
            group = column // width if matrix.groups is None else int(matrix.groups[column])
            where = (a + row) // height, group
        lost += int(np.count_nonzero(found))
    if lost:
        rows, columns = matrix.grid
        is_transposed = layer.scheme.scales.is_transposed
        place = where[1] * rows + where[0] if is_transposed else where[0] * columns + where[1]
        place += _share(scales, layer, index)[0]
        fault = _fault_at(scales, place, layer.name, "zero-scale:weight", "", 0, 0)
        text = (
            f"{scales.name} is {'2^-127 (a zero byte)' if zero else 'zero'} over "
            f"{count(lost, 'nonzero code')}, first for the block at {list(where)}"
        )
        yield fault._replace(text=text, status=Status.WARN if zero else Status.FAIL)


def _profile(layer: Layer, matrix: Matrix, peak: float) -> Profile:
    chosen = sample(layer.shape, _SAMPLE_ELEMENTS, places=2)
    # The global scale comes last, in float64, since a wrong one may overflow float32.
    unscaled = replace(matrix, codes=cache(matrix.codes), factor=1.0)
    factors = input_factors(layer)

    def sampled(own: Matrix) -> Array:
        values = gather(own.rows, chosen)
        return values if factors is None else values * factors

    values = sampled(unscaled)
    rms, inverted = _rms(values), 0.0
    if layer.scheme.global_scale:
        inverted = rms / matrix.factor if matrix.factor else 0.0
    elif rms > 10:
        inverted = _rms(sampled(replace(unscaled, scales=lambda a, b: 1 / matrix.scales(a, b))))
    ends = 0.0, 0.0
    if isinstance(element := matrix.format.element, IntFormat) and rms:
        # Under a zero point, a block of zeros has only the lowest code.
        width = math.gcd(values.size, 16)
        codes = gather(unscaled.codes, chosen).reshape(-1, width) & 2**element.bits - 1
        codes = codes[np.abs(values).reshape(-1, width) @ np.ones(width, np.float32) != 0]
        low, high = (np.count_nonzero(codes == levels(element).codes[end]) for end in (0, -1))
        ends = int(low) / codes.size, int(high) / codes.size
    return Profile(rms * matrix.factor, float(values.mean()) * matrix.factor, ends, inverted, peak)


def _peak(layer: Layer, index: int, matrix: Matrix) -> float:
    """The largest value, if it is implausible. The sample seldom holds a single wrong scale."""
    scales = layer.parts[layer.scheme.scales.name]
    if scales.dtype in reading.FP8:
        return 0.0
    pieces = reading.pieces(scales, *_share(scales, layer, index))
    largest = max(float(np.abs(reading.floats(it, scales.dtype)).max()) for _, it in pieces)
    if largest * levels(matrix.format.element).values[-1] < _BEYOND_ANY_WEIGHT:
        return 0.0
    peak = max(float(np.abs(matrix.rows(*band)).max()) for band in bands(matrix.shape))
    return peak if peak >= _BEYOND_ANY_WEIGHT else 0.0


def _rms(values: Array) -> float:
    """The values may be too large or too small to square in float32."""
    flat = values.reshape(-1)
    if not 1e-30 < (total := float(flat @ flat)) < math.inf:
        total = float(np.square(flat, dtype=np.float64).sum())
    return math.sqrt(total / flat.size)
