"""A tensor's bytes as arrays, a piece at a time. Nothing is mapped, so memory stays small."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from dtypegate.authoring import UsageError
from dtypegate_suites.checkpoints.files import Tensor
from dtypegate_suites.oracle.elements import Array
from dtypegate_suites.oracle.formats import E4M3, E4M3FNUZ, E5M2, E5M2FNUZ, ElementFormat
from dtypegate_suites.oracle.layouts import Shape
from dtypegate_suites.oracle.storage import E8M0_SCALE

#: A matrix, as a function from a start and a stop row to those rows.
Rows = Callable[[int, int], Array]

FLOATS = ("BF16", "F16", "F32", "F64")
FP8 = {"F8_E4M3": E4M3, "F8_E5M2": E5M2, "F8_E4M3FNUZ": E4M3FNUZ, "F8_E5M2FNUZ": E5M2FNUZ}
_TYPES = {"BF16": "<u2", "F16": "<f2", "F32": "<f4", "F64": "<f8", "I32": "<i4", "I64": "<i8"}
_PIECE_BYTES = 2**19
_STRIP_BYTES = 24 * 2**20


def array_type(dtype: str) -> np.dtype[np.generic]:
    """The NumPy dtype that holds this dtype's bits. NumPy has no bfloat16 and no FP8."""
    return np.dtype(_TYPES.get(dtype, "u1"))


def read(tensor: Tensor, first: int = 0, count: int | None = None) -> Array:
    """Some elements as they are stored, flat."""
    dtype = array_type(tensor.dtype)
    data = np.empty(tensor.size // dtype.itemsize - first if count is None else count, dtype)
    _fill(tensor, data[None], first, 0)
    return data


def _fill(tensor: Tensor, rows: Array, first: int, pitch: int) -> None:
    """Read each of `rows` from the file, `pitch` elements apart."""
    descriptor, size = os.open(tensor.file, os.O_RDONLY), rows.itemsize
    try:
        for number, row in enumerate(rows):
            place = tensor.start + (first + number * pitch) * size
            if os.preadv(descriptor, [row], place) != row.nbytes:
                raise UsageError(f"{tensor.file} became shorter while it was being read.")
    finally:
        os.close(descriptor)


def pieces(tensor: Tensor, first: int = 0, count: int | None = None) -> Iterator[tuple[int, Array]]:
    """As `read`, in pieces that fit a CPU's cache, each with the place of its first element."""
    size = array_type(tensor.dtype).itemsize
    end = tensor.size // size if count is None else first + count
    for start in range(first, end, _PIECE_BYTES // size):
        yield start, read(tensor, start, min(_PIECE_BYTES // size, end - start))


def floats(stored: Array, dtype: str) -> Array:
    """As float32. Bytes that are not FP8 are E8M0 scales."""
    if dtype == "BF16":
        return np.asarray(np.left_shift(stored, 16, dtype=np.uint32)).view(np.float32)
    if dtype in FP8:
        return decode(stored, FP8[dtype])
    return _e8m0_values().take(stored) if stored.itemsize == 1 else np.asarray(stored, np.float32)


def read_floats(tensor: Tensor) -> Array:
    return floats(read(tensor), tensor.dtype)


def decode(codes: Array, element: ElementFormat) -> Array:
    """As the oracle's `decode`, but two codes at a time, which is twice as fast."""
    if codes.size % 2:
        return np.asarray(_values(element).take(codes))
    pairs = np.ascontiguousarray(codes).reshape(-1).view("<u2")
    return _pairs(element).take(pairs, mode="wrap").view(np.float32).reshape(codes.shape)


@cache
def _values(element: ElementFormat) -> Array:
    return np.resize(np.array(element.values, np.float32), 256)


@cache
def _pairs(element: ElementFormat) -> Array:
    every = np.arange(2**16, dtype="<u2").view(np.uint8)
    return np.asarray(_values(element).take(every)).view(np.uint64)


@cache
def _e8m0_values() -> Array:
    with np.errstate(over="ignore"):
        return E8M0_SCALE.decode(np.arange(256, dtype=np.uint8))


def stored_rows(tensor: Tensor, first: int, shape: Shape, *, transposed: bool = False) -> Rows:
    """The matrix of that shape which starts at element `first`, and may be stored transposed."""
    height, width = shape
    if not transposed:
        return lambda a, b: read(tensor, first + a * width, (b - a) * width).reshape(b - a, width)
    dtype = array_type(tensor.dtype)
    start, strip = 0, np.empty((width, 0), dtype)

    def rows(a: int, b: int) -> Array:
        """Reading a column costs a read per stored row, so a wide strip is cached."""
        nonlocal start, strip
        if not start <= a <= b <= start + strip.shape[1]:
            most = max(b - a, _STRIP_BYTES // (width * dtype.itemsize))
            start = 0 if most >= height else a
            strip = np.empty((width, min(most, height - start)), dtype)
            _fill(tensor, strip.reshape(1, -1) if most >= height else strip, first + start, height)
        return np.ascontiguousarray(strip[:, a - start : b - start].T)

    return rows


def unpack(words: Array, bits: int) -> Array:
    """Each row is a stream of codes, lowest bit first. Gives one code a byte."""
    stream = np.ascontiguousarray(words).view(np.uint8)
    if bits == 8:
        return stream
    if bits == 4:
        wide = stream.astype("<u2")
        wide |= wide << 4
        wide &= 0x0F0F
        return wide.view(np.uint8)
    # Eight codes fill `bits` bytes.
    count = stream.shape[1] * 8 // bits
    groups = np.pad(stream, ((0, 0), (0, -stream.shape[1] % bits))).reshape(len(stream), -1, bits)
    padded = np.zeros((*groups.shape[:2], 8), np.uint8)
    padded[..., :bits] = groups
    packed = padded.view("<u8")
    spread = np.zeros_like(packed)
    for place in range(8):
        spread |= (packed << np.uint64(place * (8 - bits))) & np.uint64(2**bits - 1 << 8 * place)
    return spread.view(np.uint8).reshape(len(stream), -1)[:, :count]
