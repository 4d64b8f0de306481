"""Importing the suites that an entry point, given as `module:name`, publishes."""

from __future__ import annotations

import functools
import pkgutil

from dtypegate.model.checks import Check, Suite


def suites_from(source: str) -> list[Suite]:
    published = pkgutil.resolve_name(source)
    suites = list(published) if isinstance(published, (list, tuple)) else [published]
    if not all(isinstance(suite, Suite) for suite in suites):
        raise TypeError("it is neither a Suite nor a sequence of them")
    return suites


@functools.cache
def find_check(source: str, check_id: str) -> Check:
    return next(c for suite in suites_from(source) for c in suite.checks if c.id == check_id)
