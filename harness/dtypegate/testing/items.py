"""A test for each part of a run, and how a result becomes a pytest outcome."""

from __future__ import annotations

import itertools
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from dtypegate.config.waivers import Waiver
from dtypegate.engine.plan import Pair
from dtypegate.engine.run import CheckRun, Part
from dtypegate.model.errors import UsageError
from dtypegate.model.results import NOTHING_RAN, Result, Status, all_skipped
from dtypegate.model.wording import clip, log_line
from dtypegate.registry import LOAD, STALE_WAIVER, registry
from dtypegate.reports.digest import entries, gravest
from dtypegate.reports.text import entry_text

# Under pytest-xdist another process may get the next tests, so do not run far ahead.
_LOOKAHEAD_WHEN_DISTRIBUTED = 32


class DtypegateWarning(UserWarning):
    """A result with the status `warn`."""


class ResultsItem(pytest.Item):
    """A test whose outcome is the most severe status among its results."""

    def __init__(self, *, results: Callable[[], Sequence[Result]], **arguments: Any) -> None:
        super().__init__(**arguments)
        self._results = results
        # Hooks in a conftest often assume that every test is a function, which has these.
        self.fixturenames: list[str] = []
        self.funcargs: dict[str, object] = {}

    def runtest(self) -> None:
        results = self._results()
        found = [entry for entry in entries(results) if entry.needs_attention]
        details = "\n\n".join(map(entry_text, found))
        status = gravest(results) if results else Status.PASS
        reasons = (each.waiver or each.message for each in results if each.status is status)
        reason = log_line("; ".join(dict.fromkeys(reasons)))
        if status in (Status.FAIL, Status.ERROR):
            pytest.fail(f"{clip(reason, 100)}\n\n{details}", pytrace=False)
        if status is Status.WARN:
            # Only `strict` makes a warning fail, as on the command line, whatever `-W` says.
            with warnings.catch_warnings(action="always", category=DtypegateWarning):
                warnings.warn_explicit(details, DtypegateWarning, self.location[0], 0)
        if status is Status.WAIVED:
            pytest.xfail(reason)
        if status is Status.SKIP:
            raise pytest.skip.Exception(reason, _use_item_location=True)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class PartItem(ResultsItem):
    """One part of a run: mostly, one check on one subject."""

    def __init__(self, *, run: CheckRun, part: Part, **arguments: Any) -> None:
        super().__init__(results=self._run_part, **arguments)
        self.run, self.part = run, part

    def _run_part(self) -> list[Result]:
        run, part = self.run, self.part
        results = _results_of(run, part, self._companions())
        waiver = part.about if isinstance(part.about, Waiver) else None
        if waiver and not results and not any(map(waiver.covers, run.found(part.pairs))):
            raise pytest.skip.Exception(
                "its check could not run, or only searches at random", _use_item_location=True
            )
        return results

    def _companions(self) -> Iterator[Pair]:
        """The same check on the module's other selected types: one batch is much cheaper."""
        if not isinstance(own := self.part.about, Pair):
            return
        later = itertools.dropwhile(lambda item: item is not self, self.session.items)
        alike = (
            pair
            for item in itertools.islice(later, 1, None)
            if isinstance(item, PartItem)
            and item.run is self.run
            and isinstance(pair := item.part.about, Pair)
            and pair.check is own.check
            and pair.subject.spec == own.subject.spec
        )
        most = _LOOKAHEAD_WHEN_DISTRIBUTED if is_distributed(self.config) else None
        yield from itertools.islice(alike, most)


def _results_of(run: CheckRun, part: Part, companions: Iterable[Pair] = ()) -> list[Result]:
    if not run.is_finished(part):
        run.runner.pool.reopen()  # another collector, or a test's time limit, may have closed it
        run.execute([*part.pairs, *companions])
    return run.results_of(part)


def is_distributed(config: pytest.Config) -> bool:
    return hasattr(config, "workerinput")


def name_for(check: str, subject: str) -> str:
    """A parametrized test's name, so that the id without brackets selects a whole check."""
    return log_line(f"{check}[{subject}]")


def marked(item: pytest.Item, *suites: str) -> pytest.Item:
    for name in ("dtypegate", *suites):
        item.add_marker(name)
    return item


def check_items(parent: pytest.Collector, run: CheckRun) -> Iterator[pytest.Item]:
    """The run's tests. Together they cover every result that `dtypegate check` would report."""
    # Load errors get the markers in `-m`, or `-m pickle` would pass on a subject that fails to
    # load.
    wanted = re.findall(r"\w+", parent.config.getoption("markexpr").partition("not ")[0])
    chosen = [name for name in registry().suites if name in wanted]
    # By check, so that neighbours, which pytest-xdist hands out together, can run as one batch.
    order = {check_id: place for place, check_id in enumerate(registry().checks)}

    def place(part: Part) -> int:
        return order[part.about.check.id] if isinstance(part.about, Pair) else len(order)

    for part in sorted(run.parts, key=place):
        about, suites = part.about, [pair.check.suite for pair in part.pairs]
        if isinstance(about, Pair):
            name = name_for(about.check.id, about.subject.name)
        elif isinstance(about, Result):
            name = name_for(about.check, about.subject)
            suites = [about.suite, *chosen] if about.check == LOAD.id else [about.suite]
        elif part.pairs or run.results_of(part):
            name = name_for(
                STALE_WAIVER.id, _label(about, run.settings.waiver_index.naming(about.subject))
            )
        else:
            continue  # a waiver for `diff`, or for a check that does not run here
        yield marked(PartItem.from_parent(parent, name=name, run=run, part=part), *set(suites))
    yield from _guard_against_all_skipped(parent, run)


def _label(waiver: Waiver, waivers: Sequence[Waiver]) -> str:
    twins = [w for w in waivers if (w.check, w.subject) == (waiver.check, waiver.subject)]
    number = f"-{twins.index(waiver) + 1}" if len(twins) > 1 else ""
    return f"{waiver.check}-{waiver.subject}{number}"


def _guard_against_all_skipped(parent: pytest.Collector, run: CheckRun) -> Iterator[pytest.Item]:
    """A test that fails if all others skip, as the command exits with 2 in that case."""

    def results() -> list[Result]:
        found = (result for part in run.parts for result in _results_of(run, part))
        return [NOTHING_RAN] if all_skipped(found) else []

    if run.plan.pairs:
        name = name_for("run.not_all_skipped", run.settings.subjects[0].label)
        yield marked(ResultsItem.from_parent(parent, name=name, results=results))
    elif results():
        reasons = "; ".join(dict.fromkeys(result.message for result in run.plan.unrun))
        raise UsageError(f"no check can run on these subjects: {reasons or 'no suite has one'}.")
