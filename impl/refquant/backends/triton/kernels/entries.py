"""The entry points. Their arguments are described in gpu/tiled.py, and V in gpu/variant.py.

SM is the architecture, such as 90, and 0 in the interpreter.
"""

import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_wait

from refquant.backends.gpu import tiled
from refquant.backends.triton.kernels.formats import (
    bits_of,
    decode_fp4,
    decode_fp8,
    encode_fp4,
    encode_fp8,
    narrow,
    widen,
)
from refquant.backends.triton.kernels.scales import (
    block_amax,
    counted_magnitudes,
    divide,
    fp8_multiplier,
    load_scales,
    mx_scale,
    nvfp4_scale,
    nvfp4_tensor_scale,
    scale_factor,
    store_scales,
)
from refquant.backends.triton.kernels.tiles import dense_pointers, in_runs, load_tile, numbered_tile

FIRST_TO_OVERLAP = tl.constexpr(tiled.FIRST_TO_OVERLAP)


@triton.jit
def await_earlier_kernels(SM: tl.constexpr):
    """The launch may overlap the end of the kernel before. Call this before touching memory."""
    if SM >= FIRST_TO_OVERLAP:
        gdc_wait()


@triton.jit
def raise_to(target, magnitude):
    """Magnitudes order as their bits do."""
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
def quantize_blocks(values, tile, tensor_scale, scales, V: tl.constexpr, SM: tl.constexpr):
    """Stores the scales and returns the codes, a block to a row."""
    blocks = tl.reshape(values, (V.tile_rows * V.tile_cols // V.block_cols, V.block_cols))
    largest = block_amax(blocks, V, SM)
    if V.rule.kind == "amax":
        multiplier = fp8_multiplier(largest, V)
        store_scales(scales, divide(1.0, multiplier), tile, V)
        return encode_fp8(blocks * multiplier[:, None], V.mantissa_bits, SM)
    else:
        if V.rule.kind == "exponent":
            multiplier, stored, is_nan = mx_scale(largest, V)
        else:
            multiplier, stored, is_nan = nvfp4_scale(largest, tensor_scale, V, SM)
        store_scales(scales, stored, tile, V)
        scaled = blocks * multiplier[:, None]
        if V.bits == 4:
            return encode_fp4(scaled, is_nan[:, None])
        else:
            return tl.where(is_nan[:, None], 0, encode_fp8(scaled, V.mantissa_bits, SM))


@triton.jit
def quantize_tile(
    stored,
    tile,
    tensor_scale,
    codes,
    scales,
    V: tl.constexpr,
    SM: tl.constexpr,
    TRANSPOSE: tl.constexpr,
    WHOLE: tl.constexpr,
):
    """`tensor_scale` is the multiplier of a per-tensor recipe, or NVFP4's G."""
    if TRANSPOSE:
        # Per-tensor recipes too: Triton 3.6 has garbled codes that it transposed as bytes.
        stored = in_runs(tl.trans(stored), codes, tile[2], V)
        tile = (tile[1], tile[0], tile[3], tile[2])
    elif V.block_cols > 1 and V.access != "aligned":
        stored = in_runs(stored, codes, tile[2], V)
    if V.per_tensor:
        tl.store(scales, divide(1.0, tensor_scale), tl.program_id(0) == 0)
        encoded = encode_fp8(widen(stored, SM) * tensor_scale, V.mantissa_bits, SM)
    else:
        encoded = quantize_blocks(widen(stored, SM), tile, tensor_scale, scales, V, SM)
    pointers, mask = dense_pointers(codes, tile, V, 8 // V.bits, WHOLE)
    tl.store(pointers, tl.reshape(encoded, mask.shape), mask)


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

    scale = 1.0
    if V.rule.kind == "given":
        scale = tl.load(given)
    elif V.rule.kind == "amax" and V.per_tensor:
        scale = fp8_multiplier(tl.load(given), V)
    elif V.rule.kind == "two_level":
        scale = nvfp4_tensor_scale(tl.load(given))
        if V.amax_given:
            tl.store(amax, tl.load(given), tl.program_id(0) == 0)

    quantize_tile(stored, tile, scale, codes, scales, V, SM, False, V.access == "aligned")
    if V.columnwise:
        # Decided at run time, so that a new row count does not recompile.
        if rows % 16 == 0:
            quantize_tile(stored, tile, scale, codes_t, scales_t, V, SM, True, True)
        else:
            quantize_tile(stored, tile, scale, codes_t, scales_t, V, SM, True, False)
    if V.rule.kind == "given":
        raise_to(amax, tl.max(counted_magnitudes(widen(stored, SM), V)))


@triton.jit
def dequantize(codes, scales, amax, out, rows, cols, V: tl.constexpr, SM: tl.constexpr):
    tile = numbered_tile(tl.program_id(0), rows, cols, V)
    whole: tl.constexpr = V.access == "aligned"
    pointers, mask = dense_pointers(codes, tile, V, 8 // V.bits, whole)
    await_earlier_kernels(SM)
    loaded = tl.load(pointers, mask)
    stored = tl.load(scales) if V.per_tensor else load_scales(scales, tile, V)
    tensor_scale = nvfp4_tensor_scale(tl.load(amax)) if V.rule.kind == "two_level" else 1.0

    values = decode_fp4(loaded) if V.bits == 4 else decode_fp8(loaded, V.mantissa_bits, SM)
    if V.per_tensor:
        values *= stored
    else:
        blocks = tl.reshape(values, (stored.shape[0], V.block_cols))
        factors = scale_factor(stored, tensor_scale, V, SM)
        values = tl.reshape(blocks * factors[:, None], values.shape)
    targets, wanted = dense_pointers(out, tile, V, 1, whole)
    tl.store(targets, narrow(values, out.dtype.element_ty, SM), wanted)
