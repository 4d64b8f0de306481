"""The error that bad input raises, and the wording that such errors share."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

_MOST_CHOICES_LISTED = 24


class UsageError(Exception):
    """Bad input. The message names the cause and the next step; the CLI exits with 2."""


class NotThere(UsageError):
    """The file or name in a file target does not exist. `diff` reads this as added or removed."""


def unknown(what: str, name: str, choices: Iterable[str]) -> UsageError:
    """The error for a misspelt `name`, with the nearest valid one."""
    valid = sorted(choices)
    message = f"unknown {what} {name!r}."
    if nearest := difflib.get_close_matches(name, valid, n=1):
        message += f" Did you mean {nearest[0]!r}?"
    if 0 < len(valid) <= _MOST_CHOICES_LISTED:
        message += f" Choose from: {', '.join(valid)}."
    return UsageError(message)
