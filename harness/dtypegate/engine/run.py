"""A run of the checks on one version, shared by `check`, `init --baseline` and pytest."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from dtypegate.config.settings import Settings
from dtypegate.config.waivers import Waiver, apply_waivers
from dtypegate.engine.interrupts import unfinished
from dtypegate.engine.plan import Pair, choose_checks, has_own_runs, make_plan, unplanned
from dtypegate.engine.runner import OnProgress, Runner, choose_representatives
from dtypegate.engine.staleness import Staleness
from dtypegate.model.errors import UsageError
from dtypegate.model.evidence import failure_kind
from dtypegate.model.results import Result, Status, merge_by_cause
from dtypegate.model.spec import SubjectInfo
from dtypegate.registry import registry


@dataclass(frozen=True, eq=False)
class Part:
    """A part of a run whose results are known once its `pairs` have run. pytest makes it a test."""

    #: A pair to run, a result that needs no running, or a waiver that may be stale.
    about: Pair | Result | Waiver
    pairs: Sequence[Pair] = ()


class CheckRun:
    """The plan for a loaded runner, split into `parts`. Every result belongs to one part."""

    def __init__(self, runner: Runner) -> None:
        self.runner, self.settings = runner, runner.settings
        required = self.settings.required_suites
        if other := next((name for name in required if not has_own_runs(name)), None):
            raise UsageError(
                f"the {other} suite compares versions: use `dtypegate diff` or `bench`."
            )
        opt_in = {name for name, suite in registry().suites.items() if not suite.default}
        self.plan = make_plan(
            choose_checks(self.settings),
            runner.subjects.values(),
            runner.obstacle,
            opt_in=opt_in - set(self.settings.suites),
            required=required,
        )
        # Chosen from the whole plan, so that no result depends on which parts run together.
        self._representatives = choose_representatives(self.plan.pairs)
        settled = [*runner.load_errors, *runner.left_out, *self.plan.unrun]
        settled += unplanned(self.plan, runner.subjects.values())
        self._staleness = Staleness(self.settings, runner.subjects, settled)
        under: dict[Waiver, list[Pair]] = {each: [] for each in self.settings.waivers}
        waived_whole: dict[tuple[str, str], list[Pair]] = defaultdict(list)
        for pair in self.plan.pairs:
            name, check, version = pair.subject.name, pair.check, pair.subject.version
            for waiver in self.settings.waiver_index.applying(check.id, name, version):
                under[waiver].append(pair)
                if not waiver.cause:
                    waived_whole[name, check.suite].append(pair)

        def part_for(pair: Pair) -> Part:
            """A random check also needs the pairs whose waivers may cover what it finds."""
            others = waived_whole[pair.subject.name, pair.check.suite] if pair.check.random else []
            return Part(pair, list({each.key: each for each in (pair, *others)}.values()))

        self.parts = [
            *map(part_for, self.plan.pairs),
            *map(Part, settled),
            *(Part(waiver, pairs) for waiver, pairs in under.items()),
        ]

    def execute(self, pairs: Sequence[Pair], on_progress: OnProgress | None = None) -> None:
        self.runner.run(pairs, on_progress, self._representatives)

    def is_finished(self, part: Part) -> bool:
        return all(pair.key in self.runner.found for pair in part.pairs)

    def found(self, pairs: Iterable[Pair]) -> list[Result]:
        """The pairs' results before waivers."""
        return [result for pair in pairs for result in self.runner.found[pair.key]]

    def results_of(self, part: Part) -> list[Result]:
        if isinstance(part.about, Result):
            return [part.about]
        if isinstance(part.about, Pair):
            judged = judge(self.found(part.pairs), [part.about.subject], self.settings)
            return [result for result in judged if result.check == part.about.check.id]
        return _under_strict(self._staleness.of(part.about, self.found(part.pairs)), self.settings)

    def results(self) -> list[Result]:
        """The results of the finished parts, ordered by subject. An interrupt leaves some out."""
        finished = filter(self.is_finished, self.parts)
        results = [result for part in finished for result in self.results_of(part)]
        order = {name: place for place, name in enumerate(self.runner.subjects)}
        return sorted(results, key=lambda each: (order.get(each.subject, -1), bool(each.harmless)))

    def left_undone(self) -> list[Result]:
        """An error for each pair that has not finished."""
        left = (part.about for part in self.parts if not self.is_finished(part))
        return unfinished(each.key for each in left if isinstance(each, Pair))


def require_subjects(settings: Settings) -> None:
    if not settings.subjects:
        raise UsageError(
            "nothing to check. Name a target such as mylib:DType, pass --profile, or write "
            "[tool.dtypegate] with `dtypegate init PACKAGE`."
        )


def judge(
    found: Iterable[Result], subjects: Iterable[SubjectInfo], settings: Settings
) -> list[Result]:
    """Apply the waivers and `strict`, and merge what shares a cause."""
    # Waive before merging, so that the remaining message is about a member that is not waived.
    waived = apply_waivers(found, settings.waiver_index, subjects)
    return _under_strict(merge_by_cause(waived, apart=failure_kind), settings)


def _under_strict(results: Iterable[Result], settings: Settings) -> list[Result]:
    warning = Status.FAIL if settings.strict else Status.WARN
    return [
        dataclasses.replace(result, status=warning) if result.status is Status.WARN else result
        for result in results
    ]
