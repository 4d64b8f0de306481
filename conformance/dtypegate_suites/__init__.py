"""The suites that ship with dtypegate. The harness finds them through an entry point."""

from dtypegate_suites.suites import (
    compile,
    equality,
    members,
    numba,
    numerics,
    overhead,
    pickle,
    sync,
)

__all__ = ["SUITES"]

SUITES = (
    sync.SUITE,
    equality.SUITE,
    pickle.SUITE,
    compile.SUITE,
    numba.SUITE,
    numerics.SUITE,
    members.SUITE,
    overhead.SUITE,
)
