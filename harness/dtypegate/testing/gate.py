"""The flow of `dtypegate check`, taken a pair at a time, in whatever order tests ask for it."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from dtypegate.config.settings import Settings
from dtypegate.config.waivers import Waiver
from dtypegate.engine.plan import Pair
from dtypegate.engine.run import judge
from dtypegate.engine.runner import Runner, interpreter_for
from dtypegate.engine.staleness import staleness_of
from dtypegate.model.results import Result


class Gate:
    """Keeps what each pair found. Its workers start on demand, also after `close`."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._interpreter = interpreter_for(settings)  # now, before a test changes the folder
        self.paths = self._interpreter.paths
        self._open = contextlib.ExitStack()
        self._runner: Runner | None = None
        self._found: dict[tuple[str, str], list[Result]] = {}
        self.subjects = self.runner.subjects
        self.load_errors = self.runner.load_errors
        self.plan = self.runner.plan()

    @property
    def runner(self) -> Runner:
        if self._runner is None:
            self._runner = self._open.enter_context(Runner(self.settings, self._interpreter))
        return self._runner

    def close(self) -> None:
        self._runner = None
        self._open.close()

    def has_run(self, pair: Pair) -> bool:
        return _key(pair) in self._found

    def run(self, pairs: Sequence[Pair]) -> None:
        """Run those that have not run yet, together, so that they share start-up and probes."""
        waiting = [pair for pair in pairs if not self.has_run(pair)]
        try:
            for result in self.runner.run(waiting) if waiting else ():
                self._found.setdefault((result.subject, result.check), []).append(result)
        except BaseException:  # such as a test's time limit; the runner has ended its workers
            self.close()
            raise

    def results(self, pair: Pair) -> list[Result]:
        self.run([pair])
        return judge(self._found[_key(pair)], [pair.subject], self.settings)

    def pairs_under(self, waiver: Waiver) -> list[Pair]:
        return [
            pair
            for pair in self.plan.pairs
            if waiver.names(pair.check.id, pair.subject.name, pair.subject.version)
        ]

    def staleness(self, waiver: Waiver) -> list[Result] | None:
        """A failure if the waiver is stale, nothing if it is not, and None if no one can tell."""
        self.run(pairs := self.pairs_under(waiver))
        found = [result for pair in pairs for result in self._found[_key(pair)]]
        known = [*found, *self.plan.unrun, *self.runner.load_errors]
        stale = list(staleness_of(waiver, known, self.subjects, self.settings))
        return stale if stale or any(map(waiver.covers, found)) else None


def _key(pair: Pair) -> tuple[str, str]:
    return pair.subject.name, pair.check.id
