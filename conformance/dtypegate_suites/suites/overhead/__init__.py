"""The `overhead` suite: a release makes no common operation slower. `dtypegate bench` runs it."""

from dtypegate.authoring import Suite
from dtypegate_suites.suites.overhead import enums, programs

SUITE = Suite(
    "overhead",
    "Between two versions, no common operation becomes slower.",
    (*enums.CHECKS, *programs.CHECKS),
    default=False,
)
