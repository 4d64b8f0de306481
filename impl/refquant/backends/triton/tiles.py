"""How a matrix is shared out, a tile to each program, and how tiles are read and written.

A tile is (top, left, rows, cols): its corner, and the size of the whole matrix.
"""

import triton
import triton.language as tl

from refquant.backends.triton.formats import widen


@triton.jit
def numbered_tile(index, rows, cols, V: tl.constexpr):
    """Tiles are numbered down a group of rows and then across."""
    rows, cols = rows.to(tl.int64), cols.to(tl.int64)  # The interpreter passes small ones as int32.
    across = ((cols + (V.tile_cols - 1)) // V.tile_cols).to(tl.uint32)
    index = index.to(tl.uint32)
    stack = index // V.group
    down = stack // across * V.group + index % V.group
    return down.to(tl.int64) * V.tile_rows, (stack % across).to(tl.int64) * V.tile_cols, rows, cols


@triton.jit
def below(offsets, start, end):
    """start + offsets < end, in 32 bits for all but the scalars."""
    return offsets < tl.minimum(end - start, 1 << 30).to(tl.int32)


@triton.jit
def load_values(x, tile, row_stride, col_stride, V: tl.constexpr, NATIVE: tl.constexpr):
    """A tile in float32, with zeros outside the matrix."""
    top, left, rows, cols = tile
    row_stride = row_stride.to(tl.int64)
    col_stride = col_stride.to(tl.int64) if V.access == "strided" else 1
    corner = x + top * row_stride + left * col_stride
    if V.access == "aligned" and V.run == 16:
        # Triton gives a thread one vector of 8. Two loads, joined, give it a run of 16.
        r = tl.arange(0, V.tile_rows)[:, None, None]
        c = tl.arange(0, V.tile_cols // 16)[None, :, None] * 16
        first = corner + r * row_stride + c + tl.arange(0, 8)[None, None, :]
        mask = below(r, top, rows) & below(c, left, cols)
        halves = tl.join(tl.load(first, mask, other=0.0), tl.load(first + 8, mask, other=0.0))
        values = tl.reshape(tl.permute(halves, (0, 1, 3, 2)), (V.tile_rows, V.tile_cols))
    else:
        r, c = tl.arange(0, V.tile_rows)[:, None], tl.arange(0, V.tile_cols)[None, :]
        mask = below(r, top, rows) & below(c, left, cols)
        values = tl.load(corner + r * row_stride + c * col_stride, mask, other=0.0)
    return widen(values, NATIVE)


@triton.jit
def dense_pointers(matrix, tile, V: tl.constexpr, PER_UNIT: tl.constexpr, WHOLE: tl.constexpr):
    """Pointers and mask of a tile in a contiguous matrix that packs PER_UNIT elements to a unit.

    WHOLE promises rows of whole 16-element runs, which lets Triton use wide accesses.
    """
    top, left, rows, cols = tile
    pitch = (cols >> 4) * (16 // PER_UNIT) if WHOLE else (cols + (PER_UNIT - 1)) // PER_UNIT
    start = (left >> 7) * (128 // PER_UNIT)
    r, c = tl.arange(0, V.tile_rows)[:, None], tl.arange(0, V.tile_cols // PER_UNIT)[None, :]
    return matrix + top * pitch + start + r * pitch + c, below(r, top, rows) & below(
        c, start, pitch
    )
