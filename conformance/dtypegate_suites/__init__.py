"""The suites that ship with dtypegate. The harness finds them through an entry point."""

from dtypegate_suites import compile, equality, numba, numerics, pickle

__all__ = ["SUITES"]

SUITES = (
    equality.SUITE,
    pickle.SUITE,
    compile.SUITE,
    numba.SUITE,
    numerics.SUITE,
)
