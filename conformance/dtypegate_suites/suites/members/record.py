"""The decorator for this suite's checks, which compare two versions' records."""

from collections.abc import Callable, Iterable
from typing import Any

from dtypegate.authoring import Check, Comparison, Finding, Recording
from dtypegate_suites.enums.member_table import MEMBERS


def compares(
    id: str, *, recordings: tuple[Recording, ...] = (MEMBERS,), role: str = "compare", **fields: Any
) -> Callable[[Callable[..., Iterable[Finding]]], Check]:
    """Like `check`: the docstring is the law. `role` is the function's field in `Comparison`."""

    def record(function: Any) -> Check:
        comparison = Comparison(recordings=recordings, **{role: function})
        return Check(id=id, law=function.__doc__ or id, comparison=comparison, **fields)

    return record
