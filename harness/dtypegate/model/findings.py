"""What a check yields."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from dtypegate.model.results import LAW, REMEDY, Result, Status

if TYPE_CHECKING:
    from dtypegate.model.checks import Check


@dataclass(frozen=True)
class Finding:
    """One thing that a check saw. A `PASS` finding is a note; a `SKIP` says why nothing ran.

    The fields are those of `Result`. Findings with the same `cause` become one result, which keeps
    the first one's text and the members of all, and one entry in a report across subjects. Waivers
    hold the cause, so it is a short id that never changes, such as `not-hashable`. A detail may
    follow a colon, as in `raises:TypeError`; it holds no path and none of the message's words.
    """

    status: Status
    message: str
    members: Sequence[str] = field(default=(), kw_only=True)
    repro: str | None = field(default=None, kw_only=True)
    sides: Mapping[str, str] = field(default_factory=dict, kw_only=True)
    cause: str = field(default="", kw_only=True)
    upstream: str | None = field(default=None, kw_only=True)
    #: Replaces the check's remedy for this fault. The result stores it in `sides`.
    remedy: str = field(default="", kw_only=True)
    #: Replaces the check's law for this fault. Reports use it as the heading.
    law: str = field(default="", kw_only=True)
    harmless: bool = field(default=False, kw_only=True)
    recipe: str | None = field(default=None, kw_only=True)
    #: The file and line to look at. The default is where the subject is defined.
    place: tuple[str, int] | None = field(default=None, kw_only=True)
    layer_errors: Mapping[str, Sequence[float | None]] | None = field(default=None, kw_only=True)

    def to_result(self, check: Check, subject: str) -> Result:
        own = {label: text for label, text in ((REMEDY, self.remedy), (LAW, self.law)) if text}
        return Result(
            check=check.id,
            suite=check.suite,
            subject=subject,
            status=Status(self.status),
            message=self.message,
            members=tuple(self.members),
            repro=self.repro,
            sides={**self.sides, **own},
            cause=self.cause,
            upstream=self.upstream,
            harmless=self.harmless or None,
            recipe=self.recipe,
            file=self.place[0] if self.place else None,
            line=self.place[1] if self.place else None,
            layer_errors=self.layer_errors,
        )
