"""The `members` suite: an enum is in NEW what it was in OLD. `diff` carries it out."""

from dtypegate.authoring import Suite
from dtypegate_suites.suites.members import behaviour, numbering

SUITE = Suite(
    "members",
    "Between versions: types and members keep their names, numbers and behaviour.",
    (*numbering.CHECKS, *behaviour.CHECKS),
)
