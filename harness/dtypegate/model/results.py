"""What a run produces: results, and the report that holds them."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

#: The labels in `Result.sides` of texts that reports show in place of the check's own.
REMEDY, LAW = "remedy", "law"
#: The cause of a note that identifies its subject. Reports put it before the findings.
IDENTITY = "identity"
#: Prefix for the cause of a skip, when one fault hides another. The hidden fault's cause follows.
PUT_OFF = "put-off:"
#: The cause of a result after which the process can no longer use the GPU.
CUDA_FAULT = "cuda-fault"
#: The key in `Report.details` of the names of each subject's members.
MEMBERS = "members"


class Status(str, enum.Enum):
    """A result's verdict, the most severe first. Each member equals its lower-case name."""

    FAIL = "fail"
    ERROR = "error"
    WARN = "warn"
    WAIVED = "waived"
    PASS = "pass"
    SKIP = "skip"

    def __str__(self) -> str:
        return self.value


#: The statuses that mean a fault in the subject. Only these can be waived.
FAULTS = (Status.FAIL, Status.WARN)


@dataclass(frozen=True, kw_only=True)
class Result:
    """One verdict of one check on one subject."""

    check: str
    suite: str
    subject: str
    status: Status
    message: str = ""
    members: tuple[str, ...] = ()
    #: The project at fault, if one of its own types or a plain `IntEnum` fails in the same way.
    upstream: str | None = None
    #: A program that needs no dtypegate and exits non-zero while the fault lasts.
    repro: str | None = None
    #: Labelled values to show side by side, such as expected and actual.
    sides: Mapping[str, str] = field(default_factory=dict)
    #: Results with the same cause are one entry in a report. Empty means the message.
    cause: str = ""
    #: The subject that a shared probe really ran on.
    shared_with: str | None = None
    #: The reason of the waiver that covers this result.
    waiver: str | None = None
    #: For a fault that `diff` found in NEW: whether OLD has it too.
    preexisting: bool | None = None
    #: True if the bytes differ from the pinned recipe's but still decode to correct values.
    harmless: bool | None = None
    #: The recipe that gives a quantizer's exact bytes.
    recipe: str | None = None
    #: Where in the source to look.
    file: str | None = None
    line: int | None = None
    #: For each layer of a checkpoint: its relative error, and the least that its format allows.
    #: The error is None where it is not finite.
    layer_errors: Mapping[str, Sequence[float | None]] | None = None
    operation: str | None = None
    ratio: float | None = None
    interval: tuple[float, float] | None = None

    def to_json(self) -> dict[str, Any]:
        """Plain data. The fields that every result has are always there; others only when set."""
        data = {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}
        data.update(status=self.status.value, members=list(self.members), sides=dict(self.sides))
        if self.interval is not None:
            data["interval"] = list(self.interval)
        return {
            key: value
            for key, value in data.items()
            if key in _ALWAYS_WRITTEN or value not in (None, "", {})
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Result:
        """The inverse of `to_json`."""
        typed = {"status": Status(data["status"]), "members": tuple(data.get("members", ()))}
        if data.get("interval") is not None:
            typed["interval"] = tuple(data["interval"])
        return cls(**{**data, **typed})


_ALWAYS_WRITTEN = {"check", "suite", "subject", "status", "message", "members", "upstream", "repro"}

#: Added to outputs that show only results, so that they are not green when nothing was checked.
NOTHING_RAN = Result(
    check="run.*", suite="run", subject="dtypegate", status=Status.ERROR, message="No check ran."
)


@dataclass(frozen=True)
class Report:
    """Everything that a renderer needs."""

    command: str
    results: Sequence[Result]
    #: `python` and `packages`; commands with two sides add `old` and `new` of the same form.
    environment: Mapping[str, Any]
    seconds: float = 0.0
    #: A sentence that sums up the run, for commands such as `bisect` that need one.
    conclusion: str = ""
    #: Extra fields for the JSON report: the conclusion in machine-readable form.
    details: Mapping[str, Any] = field(default_factory=dict)

    @property
    def exit_status(self) -> int:
        statuses = {result.status for result in self.results}
        if Status.FAIL in statuses:
            return 1
        return 2 if Status.ERROR in statuses or all_skipped(self.results) else 0


def all_skipped(results: Iterable[Result]) -> bool:
    return all(result.status is Status.SKIP for result in results)


def members_but(result: Result, names: Iterable[str]) -> tuple[str, ...]:
    left_out = set(names)
    return tuple(name for name in result.members if name not in left_out)


def by_suite(results: Iterable[Result]) -> dict[str, list[Result]]:
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(result.suite, []).append(result)
    return groups


def merge_by_cause(
    results: Iterable[Result], apart: Callable[[Result], str] = lambda _: ""
) -> list[Result]:
    """Fold the results of one check and subject that share a cause into the first of them.

    Those for which `apart` differs stay separate.
    """
    merged: dict[tuple[object, ...], tuple[Result, dict[str, None]]] = {}
    for result in results:
        cause = result.cause or result.message
        key = (result.check, result.subject, result.status, cause, result.waiver, result.operation)
        merged.setdefault((key, apart(result)), (result, {}))[1].update(
            dict.fromkeys(result.members)
        )
    return [dataclasses.replace(first, members=tuple(names)) for first, names in merged.values()]
