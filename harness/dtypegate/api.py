"""The Python front."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from dtypegate.commands.check import run_checks
from dtypegate.config.gather import gather_settings
from dtypegate.model.results import Result


def check(*targets: str, suites: Iterable[str] | None = None, **options: Any) -> list[Result]:
    """Run the suites on the targets, as `dtypegate check` does, and return every result.

    `options` are the command's options by their long names, such as `mirror`, `recipe`, `path`,
    `config` and `profile`. Bad settings raise `UsageError`; a subject that does not load is a
    result with the status `error`.
    """
    names = [suites] if isinstance(suites, str) else list(suites or ())
    return list(run_checks(gather_settings(targets, suites=names, **options)).results)
