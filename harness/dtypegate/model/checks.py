"""The records that drive planning, `list`, `explain` and the check catalogue."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from dtypegate.model.comparisons import Comparison
from dtypegate.model.findings import Finding
from dtypegate.model.kinds import SubjectKind
from dtypegate.model.operations import Operation
from dtypegate.model.spec import SubjectInfo, SubjectSpec

if TYPE_CHECKING:
    from dtypegate.worker.context import Context

Probe = Callable[[Any, "Context"], Iterable[Finding]]


@dataclass(frozen=True, kw_only=True)
class Check:
    """One law, with why it matters and how to fix a failure."""

    #: `suite.name`. Waivers hold it, so it never changes.
    id: str
    #: One sentence that holds for a sound subject.
    law: str
    why: str
    remedy: str
    #: None for a check that another command carries out, such as `diff` or `bench`.
    run: Probe | None = None
    #: For a check that `bench` carries out: called in a worker, it yields what to measure.
    operations: Callable[[Any, Context], Iterable[Operation]] | None = None
    #: For a check that `diff` carries out on two versions.
    comparison: Comparison | None = None
    #: The most severe status that the check gives.
    severity: Literal["fail", "warn"] = "fail"
    #: The name of a `SubjectKind`, or `any` for every kind that is imported.
    kind: str = "enum"
    #: More kinds that it applies to.
    also_for: tuple[str, ...] = ()
    #: Modules without which the check is skipped. The worker imports them before it forks.
    needs: tuple[str, ...] = ()
    #: The check is skipped unless the run is on this device.
    device: Literal["cuda"] | None = None
    #: Called on the host: why the check does not apply to a subject, or None if it does.
    skip_reason: Callable[[SubjectInfo], str | None] | None = None
    #: Called once before the worker forks, so that every fork finds slow start-up work done.
    warm_up: Callable[[], object] | None = None
    #: The check may run on just one of the types that share an implementation, and count for all.
    shared: bool = False
    #: It searches at random, so finding nothing does not make a waiver stale. A fault that it finds
    #: is waived if another check of the suite has a waiver for the same subject and cause.
    random: bool = False
    #: Where it runs. `fork`: in a fork of the worker where that is safe, so that it can harm no
    #: other check. `worker`: in the worker itself, so that what it caches serves later checks.
    #: `fresh`: in an interpreter of its own. `serial`: in one worker with the other such checks,
    #: one at a time, so that they share one pass over large files, which may use `Context.jobs`.
    process: Literal["fork", "worker", "fresh", "serial"] = "fork"
    #: It runs on the run's device. On a GPU it then runs in the worker itself, since each fork
    #: would start CUDA, and compile and tune the subject's kernels, all over again.
    uses_device: bool = False

    @property
    def suite(self) -> str:
        return self.id.partition(".")[0]

    def applies_to(self, kind: SubjectKind) -> bool:
        is_named = kind.name in (self.kind, *self.also_for)
        return is_named or (self.kind == "any" and kind.is_importable)


@dataclass(frozen=True)
class Suite:
    """A named group of checks. Suites of the same name are joined."""

    name: str
    summary: str
    checks: Sequence[Check]
    #: False for a suite that runs only when it is named.
    default: bool = True
    #: Called on the host for each declared subject; raises `UsageError` for bad settings.
    validate: Callable[[SubjectSpec], object] | None = None
    #: Even if it is not a default suite, `diff` runs it wherever both sides have what it needs.
    in_diff: bool = False
    #: New kinds of subject. They are tried on a spec before the built-in kinds.
    kinds: Sequence[SubjectKind] = ()
    #: As `validate`, but called in a worker, for each subject once it is loaded.
    validate_loaded: Callable[[Any], object] | None = None


def check(id: str, *, why: str, remedy: str, **fields: Any) -> Callable[[Probe], Check]:
    """Make a `Check` of a generator whose docstring states the law in its first paragraph."""

    def record(run: Probe) -> Check:
        law = " ".join((inspect.getdoc(run) or id).split("\n\n")[0].split())
        return Check(id=id, law=law, why=why, remedy=remedy, run=run, **fields)

    return record
