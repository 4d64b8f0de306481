"""Asking the registered checks which operations a subject has."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from dtypegate.authoring import Check, Context, Operation, Subject, SubjectInfo
from dtypegate.config.settings import Settings
from dtypegate.engine.plan import Pair, Plan, make_plan
from dtypegate.engine.runner import Runner
from dtypegate.registry import registry
from dtypegate.worker.subjects.loaded import kind_in_worker
from dtypegate.worker.timing import operations

SUITE = "overhead"
STATEMENT = f"{SUITE}.statement"


@dataclass(frozen=True)
class Listed:
    """An operation, with the check and the subject that it belongs to."""

    check: str
    #: For an operation that runs once, such as an import, the subject's module.
    subject: str
    operation: Operation
    #: The same operation on a plain `IntEnum`.
    control: Operation | None = None

    @property
    def key(self) -> tuple[str, str, str]:
        return self.check, self.subject, self.operation.name


def plan_operations(runner: Runner, subjects: Collection[SubjectInfo]) -> Plan:
    checks = [check for check in registry().checks.values() if check.operations]
    return make_plan(checks, subjects, runner.obstacle)


def list_operations(
    runner: Runner, pairs: Sequence[Pair], members: Mapping[str, Sequence[str]] | None = None
) -> list[Listed]:
    """The operations of these pairs. None has been run yet, so some may raise.

    `members` restricts a subject, by name, to the listed members.
    """
    sources = registry().sources
    rows = [(pair.subject.spec.to_json(), *pair.key, sources[pair.check.id]) for pair in pairs]
    arguments = {"pairs": rows, "members": members or {}, "device": runner.settings.device}
    found = runner.pool.ask("listing the operations", operations.describe, **arguments)
    listed = {}
    for place, operation, control in found:
        subject, check = pairs[place].subject, pairs[place].check
        owner = subject.spec.target.partition(":")[0] if operation["once"] else subject.name
        each = Listed(check.id, owner, Operation(**operation), control and Operation(**control))
        listed[each.key] = each
    return list(listed.values())


def all_operations(runner: Runner) -> list[Listed]:
    """Those of every subject, and then the user's statements."""
    pairs = plan_operations(runner, runner.subjects.values()).pairs
    return [*list_operations(runner, pairs), *statements(runner.settings)]


def statements(settings: Settings) -> list[Listed]:
    """The user's own operations, each named by its text."""
    setup = "\n".join(settings.setup)
    return [
        Listed(STATEMENT, "statements", Operation(text, text, setup))
        for text in dict.fromkeys(settings.stmt)
    ]


def member_names(runner: Runner) -> dict[str, list[str]]:
    subjects = [
        (subject.spec.to_json(), name)
        for name, subject in runner.subjects.items()
        if registry().kinds[subject.kind].has_members
    ]
    return dict(runner.pool.ask("listing the members", operations.member_names, subjects=subjects))


def operations_of(subject: Subject) -> Iterator[tuple[Check, Operation]]:
    """The operations of a subject that is loaded in this process."""
    for check in registry().checks.values():
        if check.operations and check.applies_to(kind_in_worker(subject.spec)):
            yield from ((check, each) for each in check.operations(subject, Context()))
