"""A run of the checks on one version. `check`, `init --baseline` and pytest all show its parts."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from dtypegate.config.settings import Settings
from dtypegate.config.waivers import Waiver, apply_waivers
from dtypegate.engine.interrupts import unfinished
from dtypegate.engine.plan import Pair, choose_checks, has_own_runs, make_plan
from dtypegate.engine.runner import OnProgress, Runner, choose_representatives
from dtypegate.engine.staleness import staleness_of
from dtypegate.model.errors import UsageError
from dtypegate.model.results import Result, Status, merge_by_cause
from dtypegate.model.spec import SubjectInfo
from dtypegate.registry import registry


@dataclass(frozen=True, eq=False)
class Part:
    """A share of the results that can be judged by itself, once its pairs have run."""

    #: A pair to run, a result that needs no running, or a waiver that may be stale.
    about: Pair | Result | Waiver
    pairs: Sequence[Pair] = ()


class CheckRun:
    """Plans on a loaded runner. The run's results are those of its `parts`, and no others."""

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
        self._settled = [*runner.load_errors, *self.plan.unrun]
        self.parts = [
            *(Part(pair, [pair]) for pair in self.plan.pairs),
            *map(Part, self._settled),
            *(Part(each, self._pairs_under(each)) for each in dict.fromkeys(self.settings.waivers)),
        ]

    def _pairs_under(self, waiver: Waiver) -> list[Pair]:
        return [
            pair
            for pair in self.plan.pairs
            if waiver.names(pair.check.id, pair.subject.name, pair.subject.version)
        ]

    def execute(self, pairs: Sequence[Pair], on_progress: OnProgress | None = None) -> None:
        self.runner.run(pairs, on_progress, self._representatives)

    def is_finished(self, part: Part) -> bool:
        return all(pair.key in self.runner.found for pair in part.pairs)

    def found(self, pairs: Iterable[Pair]) -> list[Result]:
        """Before waivers."""
        return [result for pair in pairs for result in self.runner.found[pair.key]]

    def results_of(self, part: Part) -> list[Result]:
        if isinstance(part.about, Result):
            return [part.about]
        if isinstance(part.about, Pair):
            return judge(self.found(part.pairs), [part.about.subject], self.settings)
        known = [*self.found(part.pairs), *self._settled]
        stale = staleness_of(part.about, known, self.runner.subjects, self.settings)
        return _under_strict(stale, self.settings)

    def results(self) -> list[Result]:
        """Of the parts that are finished, which after an interrupt are not all. By subject."""
        finished = filter(self.is_finished, self.parts)
        results = [result for part in finished for result in self.results_of(part)]
        order = {name: place for place, name in enumerate(self.runner.subjects)}
        return sorted(results, key=lambda each: (order.get(each.subject, -1), bool(each.harmless)))

    def left_undone(self) -> list[Result]:
        """An error for each pair that `results` does not speak of."""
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
    # Waivers go first, so that what is left speaks of a member that is not waived.
    return _under_strict(merge_by_cause(apply_waivers(found, settings.waivers, subjects)), settings)


def _under_strict(results: Iterable[Result], settings: Settings) -> list[Result]:
    warning = Status.FAIL if settings.strict else Status.WARN
    return [
        dataclasses.replace(result, status=warning) if result.status is Status.WARN else result
        for result in results
    ]
