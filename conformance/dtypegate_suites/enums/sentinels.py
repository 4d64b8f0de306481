"""Recognising sentinels: members such as COUNT that only mark an enum's end."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_COUNTS = {"COUNT", "NUM", "NUMBER", "SENTINEL"}
# These may be real members, such as a reduction's MAX, if the enum also has the opposite.
_BOUNDS = {"MAX": "MIN", "LAST": "FIRST", "END": "BEGIN"}
_FORCES_THE_WIDTH = (2**31 - 1, 2**32 - 1)


def likely_sentinels(values: Mapping[str, Any]) -> dict[str, bool]:
    """The trailing members that look like sentinels, each with whether that is certain.

    The name and the value must both fit: one past the others, equal to the last, or the largest
    that the type holds.
    """
    names = [name for name, value in values.items() if isinstance(value, int)]
    found = {}
    while len(names) > 1:
        name = names.pop()
        words, others = _words(name), [values[other] for other in names]
        known = {word for other in names for word in _words(other)}
        marks = words - known
        if values[name] in _FORCES_THE_WIDTH and words & {"FORCE", *_BOUNDS}:
            found[name] = True
        elif values[name] not in (max(others), max(others) + 1):
            break
        elif marks & _COUNTS:
            # A bare COUNT next to SUM and MEAN is an aggregation.
            found[name] = known.isdisjoint({"SUM", "MEAN", "AVG"})
        elif any(word in marks and opposite not in known for word, opposite in _BOUNDS.items()):
            found[name] = False
        else:
            break
    return found


def _words(name: str) -> set[str]:
    return {word.upper() for word in _WORD.findall(name)}
