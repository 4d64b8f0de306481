"""Dividing a matrix into tiles, one for each program, and reading and writing them.

A tile is (top, left, rows, cols): its corner, and the size of the whole matrix.
"""

import triton
import triton.language as tl


@triton.jit
def ceil_div(size, STEP: tl.constexpr):
    return ((size.to(tl.uint64) + (STEP - 1)) // STEP).to(tl.int64)  # Unsigned, it is one shift.


@triton.jit
def numbered_tile(index, rows, cols, V: tl.constexpr):
    """Tiles are numbered row by row."""
    rows, cols = rows.to(tl.int64), cols.to(tl.int64)  # The interpreter passes small ones as int32.
    index, across = index.to(tl.uint32), ceil_div(cols, V.tile_cols).to(tl.uint32)
    down, along = index // across, index % across
    return down.to(tl.int64) * V.tile_rows, along.to(tl.int64) * V.tile_cols, rows, cols


@triton.jit
def moved(tile, left):
    return tile[0], left, tile[2], tile[3]


@triton.jit
def places(ROWS: tl.constexpr, COLS: tl.constexpr):
    """The row and column of each cell of a grid, as vectors.

    Along one axis, neighbouring threads take neighbouring cells. Given two, Triton may run its
    threads down the rows, which wastes memory sectors and makes Triton 3.6 reduce the wrong lanes.
    """
    cells = tl.arange(0, ROWS * COLS)
    return cells // COLS, cells % COLS


@triton.jit
def below(offsets, start, end):
    """start + offsets < end, in 32 bits for all but the scalars."""
    return offsets < tl.minimum(end - start, 1 << 30).to(tl.int32)


@triton.jit
def load_runs(starts, mask, low, high, V: tl.constexpr):
    """Triton gives a thread one vector of 8. Two loads, joined, give it a run of 16.

    The halves of a masked run are `low` and `high`.
    """
    first = starts[:, None] + tl.arange(0, 8)[None, :]
    halves = tl.join(tl.load(first, mask, low), tl.load(first + 8, mask, high))
    return tl.reshape(tl.permute(halves, (0, 2, 1)), (V.tile_rows, V.tile_cols))


@triton.jit
def load_tile(x, tile, row_stride, col_stride, V: tl.constexpr):
    """A tile as it is stored, with zeros outside the matrix."""
    top, left, rows, cols = tile
    row_stride = row_stride.to(tl.int64)
    col_stride = col_stride.to(tl.int64) if V.access == "strided" else 1
    corner = x + top * row_stride + left * col_stride
    if V.access == "aligned" and V.run == 16:
        r, run = places(V.tile_rows, V.tile_cols // 16)
        mask = below(r, top, rows) & below(run * 16, left, cols)
        return load_runs(corner + r * row_stride + run * 16, mask[:, None], 0.0, 0.0, V)
    else:
        r, c = tl.arange(0, V.tile_rows)[:, None], tl.arange(0, V.tile_cols)[None, :]
        mask = below(r, top, rows) & below(c, left, cols)
        return tl.load(corner + r * row_stride + c * col_stride, mask, 0.0)


@triton.jit
def in_runs(values, aligned_pointer, rows, V: tl.constexpr):
    """The same tile, redistributed so that each thread holds runs of 16 along the rows.

    A thread can then compute a block's amax and scale by itself. Triton has no operation for this,
    but it does it to the fallback values of a load, so this is a load whose mask is never true.
    """
    runs: tl.constexpr = V.tile_rows * V.tile_cols // 16
    low, high = tl.split(tl.permute(tl.reshape(values, (runs, 2, 8)), (0, 2, 1)))
    starts = aligned_pointer.to(tl.pointer_type(values.dtype)) + tl.arange(0, runs) * 16
    never = tl.full((runs, 1), 0, tl.int64) > rows  # A constant would be folded away.
    return load_runs(starts, never, low, high, V)


@triton.jit
def dense_pointers(matrix, tile, V: tl.constexpr, PER_UNIT: tl.constexpr, WHOLE: tl.constexpr):
    """Pointers and mask of a tile in a contiguous matrix that packs PER_UNIT elements to a unit.

    WHOLE promises rows of whole 16-element runs, which lets Triton use wide accesses.
    """
    top, left, rows, cols = tile
    pitch = (cols >> 4) * (16 // PER_UNIT) if WHOLE else ceil_div(cols, PER_UNIT)
    start = (left >> 7) * (128 // PER_UNIT)  # Tiles are at least 128 wide.
    r, c = tl.arange(0, V.tile_rows)[:, None], tl.arange(0, V.tile_cols // PER_UNIT)[None, :]
    mask = below(r, top, rows) & below(c, start, pitch)
    return matrix + top * pitch + start + r * pitch + c, mask
