"""Checks that compare two versions: what each side records, and how records are judged."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from dtypegate.model.findings import Finding

if TYPE_CHECKING:
    from dtypegate.worker.context import Context

#: What was recorded of one subject, by the name of each `Recording`.
Records = Mapping[str, Any]


@dataclass(frozen=True)
class Recording:
    """Data to record about a subject. Snapshots store it, so its name and form never change."""

    name: str
    #: Called in a worker. Returns JSON data that is the same on every run.
    take: Callable[[Any, Context], object]


@dataclass(frozen=True)
class Change:
    """One subject's records on both sides. A side that lacks the subject has None."""

    subject: str
    old: Any
    new: Any
    #: Why NEW lacks the subject, where it does.
    problem: str = ""


@dataclass(frozen=True)
class Saved:
    """The other side's records, handed to a worker of this side."""

    records: Records
    #: False if they come from a snapshot, whose content cannot be trusted.
    trusted: bool


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """How `diff` carries out a check. Set one of the three functions."""

    recordings: tuple[Recording, ...]
    #: Called on the host for a subject that both sides have.
    compare: Callable[[Change], Iterable[Finding]] | None = None
    #: Called in NEW's worker with its subject, a `Context` and OLD's records.
    replay: Callable[[Any, Context, Saved], Iterable[Finding]] | None = None
    #: Replay NEW's records in OLD instead.
    backwards: bool = False
    #: Called on the host for every subject, with the list of those that only one side has.
    presence: Callable[[Change, list[Change]], Iterable[Finding]] | None = None
