"""The tests of a gate, and how a result becomes a pytest outcome."""

from __future__ import annotations

import itertools
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from dtypegate.config.waivers import Waiver
from dtypegate.engine.plan import Pair
from dtypegate.model.results import Result, Status
from dtypegate.model.wording import clip, printable
from dtypegate.registry import STALE_WAIVER, registry
from dtypegate.reports.digest import entries, gravest, inert
from dtypegate.reports.text import entry_text
from dtypegate.testing.gate import Gate

# Under pytest-xdist another process may get the next tests, so running far ahead is waste.
_LOOKAHEAD_WHEN_DISTRIBUTED = 32


class DtypegateWarning(UserWarning):
    """A result with the status `warn`."""


class GateItem(pytest.Item):
    """A test whose outcome is that of the gravest of some results."""

    def __init__(self, *, results: Callable[[], Sequence[Result]], **arguments: Any) -> None:
        super().__init__(**arguments)
        self._results = results
        # Only `strict` makes a warning fail, as on the command line, whatever `-W` says.
        self.add_marker(pytest.mark.filterwarnings(f"always::{__name__}.DtypegateWarning"))

    def runtest(self) -> None:
        results = self._results()
        found = [entry for entry in entries(results) if entry.needs_attention]
        details = "\n\n".join(map(entry_text, found))
        status = gravest(results) if results else Status.PASS
        reasons = (each.waiver or each.message for each in results if each.status is status)
        reason = inert(printable("; ".join(dict.fromkeys(reasons))))
        if status in (Status.FAIL, Status.ERROR):
            pytest.fail(f"{clip(reason, 100)}\n\n{details}", pytrace=False)
        if status is Status.WARN:
            warnings.warn_explicit(details, DtypegateWarning, self.location[0], 0)
        if status is Status.WAIVED:
            pytest.xfail(reason)
        if status is Status.SKIP:
            raise pytest.skip.Exception(reason, _use_item_location=True)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class PairItem(GateItem):
    """One check on one subject."""

    def __init__(self, *, gate: Gate, pair: Pair, **arguments: Any) -> None:
        super().__init__(results=lambda: gate.results(pair), **arguments)
        self.gate, self.pair = gate, pair

    def runtest(self) -> None:
        if not self.gate.has_run(self.pair):
            self.gate.run([self.pair, *self._companions()])
        super().runtest()

    def _companions(self) -> Iterator[Pair]:
        """The same check on the other selected types of a module, which is far cheaper at once."""
        later = itertools.dropwhile(lambda item: item is not self, self.session.items)
        alike = (
            item.pair
            for item in itertools.islice(later, 1, None)
            if isinstance(item, PairItem)
            and item.gate is self.gate
            and item.pair.check is self.pair.check
            and item.pair.subject.spec == self.pair.subject.spec
        )
        most = _LOOKAHEAD_WHEN_DISTRIBUTED if is_distributed(self.config) else None
        return itertools.islice(alike, most)


def is_distributed(config: pytest.Config) -> bool:
    return hasattr(config, "workerinput")


def name_for(check: str, subject: str) -> str:
    """Like a parametrized test's, so that a node id without the brackets selects a whole check."""
    return inert(printable(f"{check}[{subject}]"))


def marked(item: pytest.Item, *suites: str) -> pytest.Item:
    for name in ("dtypegate", *suites):
        item.add_marker(name)
    return item


def check_items(parent: pytest.Collector, gate: Gate) -> Iterator[pytest.Item]:
    def settled(result: Result, *suites: str) -> pytest.Item:
        name = name_for(result.check, result.subject)
        item = GateItem.from_parent(parent, name=name, results=lambda: [result])
        return marked(item, result.suite, *suites)

    # `-m pickle` must not pass because a subject never got as far as its pickle tests.
    wanted = re.findall(r"\w+", parent.config.getoption("markexpr").partition("not ")[0])
    chosen = [name for name in registry().suites if name in wanted]
    yield from (settled(error, *chosen) for error in gate.load_errors)
    # By check, so that neighbours, which pytest-xdist hands out together, can run as one batch.
    order = {check_id: place for place, check_id in enumerate(registry().checks)}
    for pair in sorted(gate.plan.pairs, key=lambda pair: order[pair.check.id]):
        name = name_for(pair.check.id, pair.subject.name)
        item = PairItem.from_parent(parent, name=name, gate=gate, pair=pair)
        yield marked(item, pair.check.suite)
    yield from map(settled, gate.plan.unrun)
    for waiver in dict.fromkeys(gate.settings.waivers):
        if suites := dict.fromkeys(pair.check.suite for pair in gate.pairs_under(waiver)):
            yield marked(_waiver_item(parent, gate, waiver), *suites)


def _waiver_item(parent: pytest.Collector, gate: Gate, waiver: Waiver) -> pytest.Item:
    """A test of its own, because a waiver may span pairs that run in different processes."""

    def results() -> list[Result]:
        stale = gate.staleness(waiver)
        if stale is None:
            raise pytest.skip.Exception("its check could not run", _use_item_location=True)
        return stale

    label = f"{waiver.check}-{waiver.subject}"
    twins = [
        each
        for each in gate.settings.waivers
        if (each.check, each.subject) == (waiver.check, waiver.subject)
    ]
    if len(twins) > 1:
        label += f"-{twins.index(waiver) + 1}"
    return GateItem.from_parent(parent, name=name_for(STALE_WAIVER.id, label), results=results)
