"""The suites that ship with dtypegate. The harness finds them through an entry point."""

from dtypegate_suites.suites import (
    checkpoint,
    compile,
    equality,
    members,
    numba,
    numerics,
    overhead,
    pickle,
    sync,
    tensor,
)

__all__ = ["SUITES"]

SUITES = (
    sync.SUITE,
    equality.SUITE,
    pickle.SUITE,
    compile.SUITE,
    numba.SUITE,
    numerics.SUITE,
    tensor.SUITE,
    checkpoint.SUITE,
    members.SUITE,
    overhead.SUITE,
)
