"""What is quantized: the input, its RMSNorm or its SiLU-mul, rounded to the input's type."""

import triton
import triton.language as tl

from refquant.backends.triton.kernels.formats import narrow, widen
from refquant.backends.triton.kernels.tiles import dense_pointers, load_tile, moved


@triton.jit
def load_values(x, tile, strides, V: tl.constexpr, SM: tl.constexpr):
    return widen(load_tile(x, tile, strides[0], strides[1], V), SM)


@triton.jit
def load_dense(matrix, tile, row_stride, V: tl.constexpr, SM: tl.constexpr):
    return load_values(matrix, tile, (row_stride, tl.full((), 1, tl.int64)), V, SM)


@triton.jit
def rounded(values, x, SM: tl.constexpr):
    return widen(narrow(values, x.dtype.element_ty, SM), SM)


@triton.jit
def load_sum(x, residual, tile, strides, V: tl.constexpr, SM: tl.constexpr):
    """The input, or its sum with the residual, which is also written there."""
    values = load_values(x, tile, strides, V, SM)
    if V.residual:
        total = narrow(values + load_dense(residual, tile, tile[3], V, SM), x.dtype.element_ty, SM)
        tl.debug_barrier()  # Another thread may store what this one loads.
        pointers, mask = dense_pointers(residual, tile, V, 1, V.access == "aligned")
        tl.store(pointers, total, mask)
        values = widen(total, SM)
    return values


@triton.jit
def rms_factors(squares, tile, eps):
    return tl.rsqrt(tl.div_rn(squares, tile[3].to(tl.float32)) + eps)[:, None]


@triton.jit
def normalized(values, factors, x, weight, tile, V: tl.constexpr, SM: tl.constexpr):
    weights = load_dense(weight, tile, tl.zeros((), tl.int64), V, SM)
    return rounded(values * factors * weights, x, SM)


@triton.jit
def produce(x, weight, residual, tile, strides, eps, V: tl.constexpr, SM: tl.constexpr):
    """For RMSNorm, the tile must hold whole rows."""
    values = load_sum(x, residual, tile, strides, V, SM)
    if V.producer == "rms_norm":
        factors = rms_factors(tl.sum(values * values, 1), tile, eps)
        values = normalized(values, factors, x, weight, tile, V, SM)
    elif V.producer == "silu_mul":
        half = tile[3] * strides[1] if V.access == "strided" else tile[3]
        ups = load_values(x + half, tile, strides, V, SM)
        values = rounded(values * tl.sigmoid(values) * ups, x, SM)
    return values


@triton.jit
def swept_rms_factors(x, residual, tile, strides, eps, V: tl.constexpr, SM: tl.constexpr):
    """The first sweep along a row that exceeds its tile."""
    squares, left = tl.zeros((1,), tl.float32), tile[1]
    while left < tile[3]:
        values = load_sum(x, residual, moved(tile, left), strides, V, SM)
        squares += tl.sum(values * values, 1)
        left += V.tile_cols
    tl.debug_barrier()  # Later sweeps load the sum.
    return rms_factors(squares, tile, eps)


@triton.jit
def produce_again(x, weight, residual, tile, strides, factors, V: tl.constexpr, SM: tl.constexpr):
    """A tile of a later sweep."""
    if V.producer == "rms_norm":
        if V.residual:
            values = load_dense(residual, tile, tile[3], V, SM)
        else:
            values = load_values(x, tile, strides, V, SM)
        return normalized(values, factors, x, weight, tile, V, SM)
    else:
        return produce(x, weight, residual, tile, strides, 0.0, V, SM)
