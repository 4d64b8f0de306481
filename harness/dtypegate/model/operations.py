"""What the `overhead` suite measures."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Operation:
    """A statement whose cost matters. It is source text, so any tool can time it anywhere."""

    #: Unique for a subject. Thresholds and recorded results hold it, so it never changes.
    name: str
    statement: str
    #: A complete program, run once, that defines the names which the statement uses.
    setup: str = ""
    #: Only the first run in a process costs anything, as with an import.
    once: bool = False
