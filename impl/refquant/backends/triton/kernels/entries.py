"""The entry points. Their arguments are described in gpu/tiled.py, and V in gpu/variant.py.

SM is the architecture, such as 90, and 0 in the interpreter.
"""

import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_wait

from refquant.backends.gpu import tiled
from refquant.backends.triton.kernels.blocks import encode_blocks, encode_tile, store_codes
from refquant.backends.triton.kernels.formats import (
    bits_of,
    decode_fp4,
    decode_fp8,
    float_of,
    narrow,
    saturate,
    widen,
)
from refquant.backends.triton.kernels.producers import produce, produce_again, swept_rms_factors
from refquant.backends.triton.kernels.scales import (
    block_extents,
    counted_magnitudes,
    load_scales,
    nvfp4_tensor_scale,
    read_tensor_scale,
    scale_factor,
    store_tensor_scale,
)
from refquant.backends.triton.kernels.tiles import (
    dense_pointers,
    in_runs,
    load_tile,
    moved,
    numbered_tile,
)

FIRST_TO_OVERLAP = tl.constexpr(tiled.FIRST_TO_OVERLAP)


@triton.jit
def await_earlier_kernels(SM: tl.constexpr):
    """The launch may overlap the end of the kernel before. Call this before touching memory."""
    if SM >= FIRST_TO_OVERLAP:
        gdc_wait()


@triton.jit
def raise_to(target, magnitude):
    """Atomically raise `target` to `magnitude`. Non-negative floats order as their bits do."""
    tl.atomic_max(target.to(tl.pointer_type(tl.int32)), bits_of(magnitude), sem="relaxed")


@triton.jit
def amax(x, amax, rows, cols, row_stride, col_stride, tiles, V: tl.constexpr, SM: tl.constexpr):
    await_earlier_kernels(SM)
    vectors: tl.constexpr = V.tile_rows * V.tile_cols // 8
    largest = tl.full((vectors,), 0.0, tl.float32)
    # Backwards, so that quantizing starts on what is still in the L2 cache.
    index = tiles - 1 - tl.program_id(0)
    while index >= 0:
        stored = load_tile(x, numbered_tile(index, rows, cols, V), row_stride, col_stride, V)
        magnitudes = counted_magnitudes(widen(stored, SM), V)
        largest = tl.maximum(largest, tl.max(tl.reshape(magnitudes, (vectors, 8)), 1))
        index -= tl.num_programs(0)
    if tl.num_programs(0) == 1:
        tl.store(amax, tl.max(largest))
    else:
        raise_to(amax, tl.max(largest))


@triton.jit
def quantize_tile(
    stored,
    tile,
    tensor_scale,
    given,
    codes,
    scales,
    V: tl.constexpr,
    SM: tl.constexpr,
    TRANSPOSE: tl.constexpr,
    WHOLE: tl.constexpr,
):
    """`tensor_scale` is the multiplier of a per-tensor recipe, or NVFP4's G."""
    if TRANSPOSE:
        # Transpose values, not codes, even per tensor: Triton 3.6 has garbled transposed bytes.
        stored = in_runs(tl.trans(stored), codes, tile[2], V)
        tile = (tile[1], tile[0], tile[3], tile[2])
    elif V.block_cols > 1 and V.access != "aligned":
        stored = in_runs(stored, codes, tile[2], V)
    store_tensor_scale(scales, tensor_scale, given, V)
    encoded = encode_tile(widen(stored, SM), tile, tensor_scale, scales, None, V, SM)
    store_codes(codes, encoded, tile, V, WHOLE)


@triton.jit
def quantize(
    x,
    codes,
    scales,
    codes_t,
    scales_t,
    given,
    amax,
    rows,
    cols,
    row_stride,
    col_stride,
    V: tl.constexpr,
    SM: tl.constexpr,
):
    tile = numbered_tile(tl.program_id(0), rows, cols, V)
    await_earlier_kernels(SM)
    stored = load_tile(x, tile, row_stride, col_stride, V)

    scale = read_tensor_scale(given, V)
    if V.amax_given:
        tl.store(amax, tl.load(given), tl.program_id(0) == 0)

    quantize_tile(stored, tile, scale, given, codes, scales, V, SM, False, V.access == "aligned")
    if V.columnwise:
        # Decided at run time, so that a new row count does not recompile.
        if rows % 16 == 0:
            quantize_tile(stored, tile, scale, given, codes_t, scales_t, V, SM, True, True)
        else:
            quantize_tile(stored, tile, scale, given, codes_t, scales_t, V, SM, True, False)
    if V.rule.kind == "given":
        raise_to(amax, tl.max(counted_magnitudes(widen(stored, SM), V)))


@triton.jit
def rowwise(
    x,
    weight,
    residual,
    codes,
    scales,
    zero_points,
    given,
    amax,
    rows,
    cols,
    row_stride,
    col_stride,
    eps_bits,
    V: tl.constexpr,
    SM: tl.constexpr,
):
    # With sweeps, a program has one row, and moves its tile along it.
    index = tl.program_id(0)
    if V.sweeps:
        tile = (index.to(tl.int64), tl.zeros((), tl.int64), rows.to(tl.int64), cols.to(tl.int64))
    else:
        tile = numbered_tile(index, rows, cols, V)
    strides, eps = (row_stride, col_stride), float_of(eps_bits.to(tl.int32))
    await_earlier_kernels(SM)
    scale = read_tensor_scale(given, V)
    store_tensor_scale(scales, scale, given, V)
    whole: tl.constexpr = V.access == "aligned"

    if V.sweeps:
        factors = 1.0
        if V.producer == "rms_norm":
            factors = swept_rms_factors(x, residual, tile, strides, eps, V, SM)
        if V.per_row:
            values = produce_again(x, weight, residual, tile, strides, factors, V, SM)
            above, below = block_extents(values, V, SM)
            left = tile[1] + V.tile_cols
            while left < cols:
                part = moved(tile, left)
                more = produce_again(x, weight, residual, part, strides, factors, V, SM)
                higher, lower = block_extents(more, V, SM)
                above, below = tl.maximum(above, higher), tl.maximum(below, lower)
                left += V.tile_cols
        start = tile[1]
        while start < cols:
            here = moved(tile, start)
            values = produce_again(x, weight, residual, here, strides, factors, V, SM)
            if V.per_row:
                encoded = encode_blocks(
                    values, above, below, here, scale, scales, zero_points, V, SM
                )
            else:
                encoded = encode_tile(values, here, scale, scales, zero_points, V, SM)
            store_codes(codes, encoded, here, V, whole)
            if V.rule.kind == "given":
                raise_to(amax, tl.max(counted_magnitudes(values, V)))
            start += V.tile_cols
    else:
        values = produce(x, weight, residual, tile, strides, eps, V, SM)
        encoded = encode_tile(values, tile, scale, scales, zero_points, V, SM)
        store_codes(codes, encoded, tile, V, whole)
        if V.rule.kind == "given":
            raise_to(amax, tl.max(counted_magnitudes(values, V)))


@triton.jit
def dequantize(codes, scales, third, out, rows, cols, V: tl.constexpr, SM: tl.constexpr):
    tile = numbered_tile(tl.program_id(0), rows, cols, V)
    whole: tl.constexpr = V.access == "aligned"
    pointers, mask = dense_pointers(codes, tile, V, 8 // V.bits, whole)
    await_earlier_kernels(SM)
    loaded = tl.load(pointers, mask)
    stored = tl.load(scales) if V.per_tensor else load_scales(scales, tile, V)
    tensor_scale = nvfp4_tensor_scale(tl.load(third)) if V.rule.kind == "two_level" else 1.0

    if V.integer:
        values = loaded.to(tl.int8, bitcast=True).to(tl.float32)
    else:
        values = decode_fp4(loaded) if V.bits == 4 else decode_fp8(loaded, V.mantissa_bits, SM)
    if V.per_tensor:
        values *= stored
    else:
        blocks = tl.reshape(values, (stored.shape[0], V.block_cols))
        if V.rule.kind == "range":
            blocks -= load_scales(third, tile, V).to(tl.float32)[:, None]
        factors = scale_factor(stored, tensor_scale, V, SM)
        values = tl.reshape(blocks * factors[:, None], values.shape)
    if V.rule.kind == "range":  # The last code may lie half a step past the largest value.
        values = saturate(values, out.dtype.element_ty)
    targets, wanted = dense_pointers(out, tile, V, 1, whole)
    tl.store(targets, narrow(values, out.dtype.element_ty, SM), wanted)
