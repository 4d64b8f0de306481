"""The `equality` suite: the laws that dicts, sets and `if` statements rely on."""

from dtypegate.authoring import Suite
from dtypegate_suites.suites.equality import containers, foreign, integers, laws, quantizers

SUITE = Suite(
    "equality",
    "`==`, `!=` and `hash` obey their laws, within a type and across its mirror.",
    (*laws.CHECKS, *containers.CHECKS, *foreign.CHECKS, *integers.CHECKS, *quantizers.CHECKS),
)
