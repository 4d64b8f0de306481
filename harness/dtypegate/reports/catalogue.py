"""The check records, rendered for `list`, `explain` and the manual's catalogue."""

from __future__ import annotations

import json
import textwrap
from collections.abc import Sequence

from dtypegate.authoring import Check, Suite
from dtypegate.registry import profiles

_JSON_FIELDS = ("id", "suite", "severity", "kind", "law", "why", "remedy", "needs")


def explanation(check: Check) -> str:
    rows = {"Why it matters": check.why, "Remedy": check.remedy}
    paragraphs = [check.law, *(f"{label}: {text}" for label, text in rows.items())]
    wrapped = [
        textwrap.fill(text, 88, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False)
        for text in paragraphs
    ]
    return "\n\n".join([f"{check.id} ({_traits(check)})", *wrapped])


def _traits(check: Check) -> str:
    traits = [f"severity: {check.severity}"]
    if check.run:
        traits.append(f"for {check.kind}s")
    if packages := list(dict.fromkeys(name.partition(".")[0] for name in check.needs)):
        traits.append(f"needs {' and '.join(packages)}")
    if check.device:
        traits.append(f"only with --device {check.device}")
    return "; ".join(traits)


def _as_text(suites: Sequence[Suite]) -> str:
    width = max(len(check.id) for suite in suites for check in suite.checks)
    lines = []
    for suite in suites:
        lines.append(f"{suite.name}: {suite.summary}")
        lines += [f"  {each.id:<{width}}  {each.severity}  {each.law}" for each in suite.checks]
        lines.append("")
    return "\n".join([*lines, f"profiles: {', '.join(profiles())}"])


def _as_json(suites: Sequence[Suite]) -> str:
    checks = [
        {name: getattr(check, name) for name in _JSON_FIELDS}
        for suite in suites
        for check in suite.checks
    ]
    return json.dumps({"schema": 1, "checks": checks, "profiles": list(profiles())}, indent=2)


def _as_markdown(suites: Sequence[Suite]) -> str:
    parts = [
        "# Checks",
        "Generated from the check records by `dtypegate list --format markdown`. "
        "`dtypegate explain ID` prints one entry.",
    ]
    for suite in suites:
        parts += [f"## {suite.name}", suite.summary]
        for check in suite.checks:
            parts += [
                f"### `{check.id}`",
                f"{check.law} ({_traits(check)})",
                f"- **Why it matters.** {check.why}\n- **Remedy.** {check.remedy}",
            ]
    return "\n\n".join(parts)


FORMATS = {"text": _as_text, "json": _as_json, "markdown": _as_markdown}
