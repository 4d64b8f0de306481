"""The entry points. Their arguments are described in gpu/tiled.py, and V in gpu/variant.py."""

import triton
import triton.language as tl

from refquant.backends.triton.formats import (
    MAGNITUDE_MASK,
    bits_of,
    decode_fp4,
    decode_fp8,
    encode_fp4,
    encode_fp8,
    narrow,
)
from refquant.backends.triton.scales import (
    LARGEST_FLOAT,
    divide,
    fp8_multiplier,
    mx_scale,
    nvfp4_scale,
    nvfp4_tensor_scale,
    scale_factor,
    scale_offsets,
)
from refquant.backends.triton.tiles import below, dense_pointers, load_values, numbered_tile


@triton.jit
def counted_magnitudes(values, V: tl.constexpr):
    """What counts towards an amax: FP8 leaves out NaN, and NVFP4 infinity as well."""
    magnitudes = tl.abs(values)
    counts = magnitudes <= LARGEST_FLOAT if V.scaling == "nvfp4" else magnitudes == magnitudes
    return tl.where(counts, magnitudes, 0.0)


@triton.jit
def raise_to(target, magnitude):
    """Magnitudes order as their bits do."""
    tl.atomic_max(target.to(tl.pointer_type(tl.int32)), bits_of(magnitude), sem="relaxed")


@triton.jit
def amax(x, amax, rows, cols, row_stride, col_stride, tiles, V: tl.constexpr, NATIVE: tl.constexpr):
    largest = tl.full((V.tile_rows, V.tile_cols // 8), 0.0, tl.float32)
    # Backwards, so that quantizing starts on what is still in the L2 cache.
    index = tiles - 1 - tl.program_id(0)
    while index >= 0:
        tile = numbered_tile(index, rows, cols, V)
        magnitudes = counted_magnitudes(load_values(x, tile, row_stride, col_stride, V, NATIVE), V)
        vectors = tl.reshape(magnitudes, (V.tile_rows, V.tile_cols // 8, 8))
        largest = tl.maximum(largest, tl.max(vectors, 2))
        index -= tl.num_programs(0)
    if tl.num_programs(0) == 1:
        tl.store(amax, tl.max(largest))
    else:
        raise_to(amax, tl.max(largest))


@triton.jit
def block_max(blocks, V: tl.constexpr):
    """From (rows, blocks, elements) to (rows, blocks). The rows of a square block share a value."""
    largest = tl.max(blocks, 2)
    if V.block_rows > 1:
        squares = tl.reshape(largest, (V.tile_rows // V.block_rows, V.block_rows, blocks.shape[1]))
        shared = tl.broadcast_to(tl.max(squares, 1, keep_dims=True), squares.shape)
        largest = tl.reshape(shared, largest.shape)
    return largest


@triton.jit
def store_scales(scales, stored, tile, V: tl.constexpr):
    top, left, rows, cols = tile
    r, c = tl.arange(0, stored.shape[0])[:, None], tl.arange(0, stored.shape[1])[None, :]
    first, width = left // V.block_cols, (cols + (V.block_cols - 1)) // V.block_cols
    mask = below(r, top, rows) & below(c, first, width)
    if V.swizzled:
        stored = tl.where(mask, stored, 0)
        mask = below(r, top, (rows + 127) // 128 * 128) & below(c, first, (width + 3) // 4 * 4)
    if V.scale_rows > 1:
        mask &= r == 0
    tl.store(scales + scale_offsets(top // V.scale_rows + r, first + c, width, V), stored, mask)


@triton.jit
def quantize_tile(values, tile, tensor_scale, scales, V: tl.constexpr, NATIVE: tl.constexpr):
    """Stores the scales and returns the codes. `tensor_scale` is a multiplier, or NVFP4's G."""
    if V.block_cols == 1:
        if tl.program_id(0) == 0:
            tl.store(scales, divide(1.0, tensor_scale))
        return encode_fp8(values * tensor_scale, V.mantissa_bits, NATIVE)
    else:
        across: tl.constexpr = V.tile_cols // V.block_cols
        blocks = tl.reshape(values, (V.tile_rows, across, V.block_cols))
        if V.scaling == "block":
            multiplier = fp8_multiplier(block_max(counted_magnitudes(blocks, V), V), V)
            stored = divide(1.0, multiplier)
        else:
            # As integers, NaN and infinity are larger than any finite magnitude.
            amax_bits = block_max(bits_of(blocks) & MAGNITUDE_MASK, V)
            if V.scaling == "mx":
                multiplier, stored, is_nan = mx_scale(amax_bits, V)
            else:
                multiplier, stored, is_nan = nvfp4_scale(amax_bits, tensor_scale, V, NATIVE)
        store_scales(scales, stored, tile, V)

        scaled = tl.reshape(blocks * multiplier[:, :, None], values.shape)
        codes = encode_fp4(scaled) if V.bits == 4 else encode_fp8(scaled, V.mantissa_bits, NATIVE)
        if V.scaling != "block":
            by_block = tl.reshape(codes, (V.tile_rows, across, V.block_cols * V.bits // 8))
            codes = tl.reshape(tl.where(is_nan[:, :, None], 0, by_block), codes.shape)
        return codes


@triton.jit
def store_codes(matrix, codes, tile, V: tl.constexpr, WHOLE: tl.constexpr):
    pointers, mask = dense_pointers(matrix, tile, V, 8 // V.bits, WHOLE)
    tl.store(pointers, codes, mask)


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
    NATIVE: tl.constexpr,
):
    tile = numbered_tile(tl.program_id(0), rows, cols, V)
    top, left = tile[0], tile[1]
    if V.group > 1 and top >= rows:  # The last group may be short.
        return
    values = load_values(x, tile, row_stride, col_stride, V, NATIVE)

    tensor_scale = 1.0
    if V.scaling == "delayed":
        tensor_scale = tl.load(given)
    elif V.scaling == "current":
        tensor_scale = fp8_multiplier(tl.load(given), V)
    elif V.scaling == "nvfp4":
        tensor_scale = nvfp4_tensor_scale(tl.load(given))
        if V.amax_given:
            tl.store(amax, tl.load(given), tl.program_id(0) == 0)

    by_rows = quantize_tile(values, tile, tensor_scale, scales, V, NATIVE)
    store_codes(codes, by_rows, tile, V, V.access == "aligned")
    if V.columnwise:
        tile_t = (left, top, cols, rows)
        by_columns = quantize_tile(tl.trans(values), tile_t, tensor_scale, scales_t, V, NATIVE)
        # Decided at run time, so that a new row count does not recompile.
        if rows % 16 == 0:
            store_codes(codes_t, by_columns, tile_t, V, True)
        else:
            store_codes(codes_t, by_columns, tile_t, V, False)
    if V.scaling == "delayed":
        raise_to(amax, tl.max(counted_magnitudes(values, V)))


@triton.jit
def dequantize(codes, scales, amax, out, rows, cols, V: tl.constexpr, NATIVE: tl.constexpr):
    tile = numbered_tile(tl.program_id(0), rows, cols, V)
    top, left = tile[0], tile[1]
    whole: tl.constexpr = V.access == "aligned"
    pointers, mask = dense_pointers(codes, tile, V, 8 // V.bits, whole)
    loaded = tl.load(pointers, mask)
    values = decode_fp4(loaded) if V.bits == 4 else decode_fp8(loaded, V.mantissa_bits, NATIVE)

    if V.block_cols == 1:
        values *= tl.load(scales)
    else:
        across: tl.constexpr = V.tile_cols // V.block_cols
        r, c = tl.arange(0, V.tile_rows)[:, None], tl.arange(0, across)[None, :]
        first, width = left // V.block_cols, (cols + (V.block_cols - 1)) // V.block_cols
        offsets = scale_offsets((top + r) // V.scale_rows, first + c, width, V)
        stored = tl.load(scales + offsets, below(r, top, rows) & below(c, first, width))
        tensor_scale = nvfp4_tensor_scale(tl.load(amax)) if V.scaling == "nvfp4" else 1.0
        blocks = tl.reshape(values, (V.tile_rows, across, V.block_cols))
        factors = scale_factor(stored, tensor_scale, V, NATIVE)
        values = tl.reshape(blocks * factors[:, :, None], values.shape)

    targets, wanted = dense_pointers(out, tile, V, 1, whole)
    tl.store(targets, narrow(values, out.dtype.element_ty, NATIVE), wanted)
