"""Cuts a matrix into pieces, so that temporaries stay small and in the CPU's cache."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from refquant.granularity import cdiv

# Elements in a piece. Each takes about 20 bytes of temporaries.
# Smaller pieces would make threads wait for each other too often on a busy machine.
_FOR_EACH_THREAD, _FEWEST, _ON_A_GPU = 1 << 19, 1 << 15, 1 << 24
_LEAST_PIECES = 32


class Piece(NamedTuple):
    rows: slice
    columns: slice

    def of(self, matrix: Tensor, cell: tuple[int, int] = (1, 1)) -> Tensor:
        """This piece of a matrix whose entries each cover a `cell`, as scales do."""
        cuts = zip(self, cell, strict=True)
        return matrix[tuple(slice(cut.start // size, cdiv(cut.stop, size)) for cut, size in cuts)]


def pieces(
    shape: tuple[int, ...], device: torch.device, block: tuple[int, int] = (1, 1)
) -> Iterator[Piece]:
    """Pieces that cover the matrix without splitting a block."""
    rows, columns = shape
    if not rows or not columns:
        return
    elements = _ON_A_GPU
    if device.type == "cpu":
        elements = min(_FOR_EACH_THREAD * torch.get_num_threads(), rows * columns // _LEAST_PIECES)
    blocks = cdiv(max(elements, _FEWEST), block[0] * block[1])
    across = min(blocks, cdiv(columns, block[1]))
    height, width = blocks // across * block[0], across * block[1]
    for top in range(0, rows, height):
        for left in range(0, columns, width):
            bottom, right = min(top + height, rows), min(left + width, columns)
            yield Piece(slice(top, bottom), slice(left, right))
