"""The details of `sync` causes."""

from collections.abc import Sequence

# Waivers hold the detail, so this never changes.
_MOST_NAMES = 6


def names_detail(names: Sequence[str]) -> str:
    """The first few names and a count of the rest, as in `A, B, C, D, E, F+3`."""
    rest = f"+{len(names) - _MOST_NAMES}" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + rest
