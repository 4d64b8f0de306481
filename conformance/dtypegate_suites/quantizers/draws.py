"""Seeded random matrices. Repros quote these; RandomState's stream is frozen across releases."""

from __future__ import annotations

from typing import Any


def heavy_tailed(seed: int, shape: tuple[int, int]) -> Any:
    import numpy

    return numpy.random.RandomState(seed).standard_t(2, shape).astype("float32")


def gaussian(seed: int, shape: tuple[int, int]) -> Any:
    import numpy

    x = numpy.random.RandomState(seed).standard_normal(shape).astype("float32")
    return x / abs(x).max()


def one_sided(seed: int, shape: tuple[int, int]) -> Any:
    import numpy

    return abs(numpy.random.RandomState(seed).standard_normal(shape)).astype("float32")


def varied(seed: int, shape: tuple[int, int]) -> Any:
    """Rows, runs and tiles each have a magnitude of their own, so a misplaced scale shows."""
    import numpy

    random, (rows, columns) = numpy.random.RandomState(seed), shape
    x = random.standard_normal(shape).astype("float32")
    for height, width in ((1, 16), (1, columns), (rows, 1), (16, 64), (128, 128)):
        grid = (rows // height + 1, columns // width + 1)
        factors = numpy.exp2(random.uniform(-1, 1, grid)).astype("float32")
        x *= factors.repeat(height, 0)[:rows].repeat(width, 1)[:, :columns]
    return x


DRAWS = (heavy_tailed, gaussian, one_sided, varied)
