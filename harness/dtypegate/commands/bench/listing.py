"""Asking the registered checks which operations a subject has."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from dtypegate.authoring import Check, Context, EnumSubject, Operation, Subject, SubjectInfo
from dtypegate.engine import plan
from dtypegate.model.errors import UsageError
from dtypegate.model.spec import SubjectSpec
from dtypegate.registry import checks_from, registry
from dtypegate.worker.client import SETUP_TIMEOUT, TaskFailed, WorkerDied
from dtypegate.worker.subjects.loaded import subject_named, subjects_of

if TYPE_CHECKING:
    from dtypegate.config.settings import Settings
    from dtypegate.engine.runner import Runner

SUITE = "overhead"
STATEMENT = f"{SUITE}.statement"

_CONTROL = SubjectSpec(target="dtypegate.worker.timing.control:Control")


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


def list_operations(
    runner: Runner,
    subjects: Sequence[SubjectInfo] | None = None,
    members: Mapping[str, Sequence[str]] | None = None,
) -> list[Listed]:
    """The operations of a runner's subjects. None has been tried, so some may raise.

    `members` names, by subject, the only members that the operations may use.
    """
    checks = [check for check in registry().checks.values() if check.operations]
    subjects = runner.subjects if subjects is None else subjects
    arguments = {
        "sources": {check.id: registry().sources[check.id] for check in checks},
        "subjects": _addresses(each for each in subjects if not skip_reason(each, runner.settings)),
        "members": members or {},
        "device": runner.settings.device,
    }
    listed = [
        Listed(check, subject, Operation(**operation), control and Operation(**control))
        for check, subject, operation, control in _ask(runner, _describe, arguments)
    ]
    return list({each.key: each for each in listed}.values())


def statements(settings: Settings) -> list[Listed]:
    """The user's own operations, each named by its text."""
    setup = "\n".join(settings.setup)
    return [
        Listed(STATEMENT, "statements", Operation(text, text, setup))
        for text in dict.fromkeys(settings.stmt)
    ]


def skip_reason(subject: SubjectInfo, settings: Settings) -> str | None:
    """Why the subject's own settings rule out the whole suite, if they do."""
    return plan.skip_reason(registry().checks[STATEMENT], subject, settings, missing=())


def member_names(runner: Runner) -> dict[str, list[str]]:
    """Each enum's names, aliases included."""
    return dict(_ask(runner, _member_names, {"subjects": _addresses(runner.subjects)}))


def operations_of(
    subject: Subject, checks: Iterable[Check] | None = None, device: str = "cpu"
) -> Iterator[tuple[Check, Operation]]:
    """The operations of a subject that is loaded in this process."""
    kind = "enum" if isinstance(subject, EnumSubject) else "quantizer"
    for check in registry().checks.values() if checks is None else checks:
        if check.operations and check.kind in (kind, "any"):
            yield from ((check, each) for each in check.operations(subject, Context(device=device)))


def _addresses(subjects: Iterable[SubjectInfo]) -> list[tuple[dict[str, Any], str]]:
    return [(subject.spec.to_json(), subject.name) for subject in subjects]


def _ask(runner: Runner, task: Any, arguments: Mapping[str, Any]) -> list[Any]:
    if not arguments["subjects"]:
        return []
    try:
        with runner.pool.worker() as worker:
            return list(worker.stream(task, arguments, timeout=SETUP_TIMEOUT))
    except WorkerDied as death:
        raise UsageError(f"listing the operations {death}.") from None
    except TaskFailed as failure:
        raise UsageError(f"listing the operations raises {failure.args[0]}") from None


def _member_names(subjects: list[Any]) -> Iterator[tuple[str, list[str]]]:
    for spec, name in subjects:
        if isinstance(subject := subject_named(spec, name), EnumSubject):
            yield name, [member.name for member in subject.members]


def _describe(
    sources: dict[str, str], subjects: list[Any], members: dict[str, list[str]], device: str
) -> Iterator[tuple[str, str, dict[str, Any], dict[str, Any] | None]]:
    checks = [checks_from(source)[check_id] for check_id, source in sources.items()]
    (control,) = subjects_of(_CONTROL.to_json()).values()
    on_control = (operation for _, operation in operations_of(control, checks))
    controls = {each.name: dataclasses.asdict(each) for each in on_control if not each.once}
    for spec, name in subjects:
        subject = subject_named(spec, name)
        if isinstance(subject, EnumSubject) and members.get(name):
            by_name = {member.name: member for member in subject.members}
            subject = dataclasses.replace(
                subject, members=tuple(map(by_name.__getitem__, members[name]))
            )
        for check, operation in operations_of(subject, checks, device):
            owner = subject.spec.target.partition(":")[0] if operation.once else name
            yield check.id, owner, dataclasses.asdict(operation), controls.get(operation.name)
