"""The `members` suite, which `diff` runs: an enum has not changed from OLD to NEW."""

from dtypegate.authoring import Suite
from dtypegate_suites.suites.members import behaviour, numbering

SUITE = Suite(
    "members",
    "Between versions: types and members keep their names, numbers and behaviour.",
    (*numbering.CHECKS, *behaviour.CHECKS),
)
