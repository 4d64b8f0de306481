"""Finding which files a side's subjects and statements run, for the report's `origins`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dtypegate.engine.runner import Runner
from dtypegate.environments import Environment
from dtypegate.environments.lending import LENDABLE
from dtypegate.model.errors import UsageError
from dtypegate.model.origins import CodeUnit, CodeUse, Trace
from dtypegate.registry import registry
from dtypegate.worker.client import CallFailed
from dtypegate.worker.subjects import origins

#: The packages that checks run on. Their versions matter even to a subject that does not import
#: them.
TOOLS = LENDABLE
_OPAQUE = (*TOOLS, "dtypegate")


@dataclass(frozen=True)
class TracedCode:
    """What one subject or statement ran on one side."""

    use: CodeUse
    #: By name, every unit that it imports, directly or not.
    units: dict[str, CodeUnit]

    @property
    def defining(self) -> set[str]:
        return {unit for _, unit in self.use.modules.values()}


@dataclass(frozen=True)
class Provenance:
    environment: Environment
    #: `python` and `packages`, as the side's worker has them.
    surveyed: dict[str, Any]
    #: By the subject's name or the statement's text.
    ran: dict[str, TracedCode]

    def describe(self) -> dict[str, Any]:
        """The `old` or `new` entry of a report's environment."""
        found = {name: list(self._origins(ran)) for name, ran in self.ran.items()}
        return {**self.environment.describe(self.surveyed), "origins": found}

    def _origins(self, ran: TracedCode) -> Iterator[dict[str, Any]]:
        tree, is_interpreter = self.environment.tree, self.environment.source.kind == "python"
        for module, (file, name) in ran.use.modules.items():
            unit, shown = ran.units[name], Path(file)
            # Relative to `site-packages` or the source, so that reports do not vary by machine.
            roots = [*Path(unit.place).parents[name.count(".") :][:1]] if unit.package else []
            roots += [tree.root] if tree else []
            shown = next((shown.relative_to(r) for r in roots if shown.is_relative_to(r)), shown)
            yield {
                "module": module,
                "file": str(shown),
                "in_source": is_interpreter or self.environment.holds(unit),
                "package": unit.package,
                "version": unit.version,
            }


def trace(environment: Environment, runner: Runner, statements: Sequence[str] = ()) -> Provenance:
    """Trace the subjects that the runner has loaded, and the statements."""
    importable = [s for s in runner.subjects.values() if registry().kinds[s.kind].is_importable]
    subjects = [(each.spec.to_json(), each.name) for each in importable]
    doing = "finding the subjects' files"
    answers = [runner.pool.ask(doing, origins.of_subjects, subjects=subjects, opaque=_OPAQUE)]
    if statements:
        setup, timeout = "\n".join(runner.settings.setup), runner.settings.timeout
        arguments = {"statements": statements, "setup": setup, "opaque": _OPAQUE}
        # If the setup raises, crashes or hangs, that is reported when it is measured.
        with suppress(CallFailed, UsageError), runner.pool.worker() as worker:
            answers.append(worker.ask(origins.of_statements, arguments, timeout=timeout, fork=True))
            if not worker.forked:
                worker.close()
    ran = {
        name: TracedCode(use, each.reached(use.roots))
        for each in map(Trace.from_json, answers)
        for name, use in each.uses.items()
    }
    return Provenance(environment, runner.environment, ran)
