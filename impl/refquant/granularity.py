"""Which elements share a scale, once a tensor is read as a matrix."""

import math
from collections.abc import Sequence
from typing import NamedTuple

Shape = tuple[int, ...]


def cdiv(size: int, step: int) -> int:
    return (size + step - 1) // step


def matrix_shape(shape: Sequence[int]) -> tuple[int, int]:
    """Rows and columns once the leading dimensions are flattened. A scalar is 1x1."""
    return math.prod(shape[:-1]), shape[-1] if len(shape) else 1


class Granularity(NamedTuple):
    """A block's size. None is the whole of that dimension."""

    rows: int | None
    columns: int | None
    repeated: bool = False  # Whether a block's scale is stored again for each of its rows.

    def __str__(self) -> str:
        return f"{self.rows or 'M'}x{self.columns or 'K'}{' repeated' if self.repeated else ''}"

    @property
    def scale_rows(self) -> int | None:
        """Rows of elements to a row of stored scales."""
        return 1 if self.repeated else self.rows

    def block(self, shape: Sequence[int]) -> tuple[int, int]:
        """The size in a tensor of this shape."""
        rows, columns = matrix_shape(shape)
        return self.rows or max(rows, 1), self.columns or max(columns, 1)

    def scale_grid(self, shape: Sequence[int]) -> tuple[int, int]:
        """The unpadded matrix of stored scales. A partial block has one too."""
        (rows, columns), (height, width) = matrix_shape(shape), self.block(shape)
        return cdiv(rows, self.scale_rows or height), cdiv(columns, width)


PER_TENSOR, PER_ROW = Granularity(None, None), Granularity(1, None)
# By the keyword `block`: a whole row, or a group in it.
ROW_WISE: dict[object, Granularity] = {"row": PER_ROW} | {
    (1, width): Granularity(1, width) for width in (32, 64, 128, 256, 512)
}
