"""One self-contained page. The results travel as JSON, which its scripts only ever show as text."""

from __future__ import annotations

import base64
import hashlib
import html
import json
import math
from importlib import resources
from string import Template
from typing import Any

from dtypegate.model.results import LAW, Report, Result
from dtypegate.model.wording import log_line, printable
from dtypegate.registry import registry
from dtypegate.reports import text
from dtypegate.reports.digest import Entry, entries, environment_lines, ratio_text, tally, verdict

_SCRIPTS = ("common", "details", "findings", "ratios", "layers", "matrix", "main")


def render(report: Report) -> str:
    style = _asset("page.css")
    script = "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    data = json.dumps(_printable(_data(report)), separators=(",", ":"))
    return Template(_asset("page.html")).substitute(
        command=_escaped(report.command),
        verdict=verdict(report),
        tally=_escaped(tally(report)),
        environment="\n".join(map(_escaped, environment_lines(report.environment))),
        plain=html.escape(text.render(report)),
        data=data.replace("<", r"\u003c").replace(">", r"\u003e").replace("#", r"\u0023"),
        style=style,
        style_hash=_policy_hash(style),
        script=script,
        script_hash=_policy_hash(script),
    )


def _escaped(line: str) -> str:
    return html.escape(log_line(line))


def _asset(name: str) -> str:
    return (resources.files("dtypegate.reports") / "page" / name).read_text(encoding="utf-8")


def _policy_hash(source: str) -> str:
    """The page's security policy lets nothing run or load but the sources with these hashes."""
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()


def _data(report: Report) -> dict[str, Any]:
    """Thousands of results say the same few things, so each holds an index into `details`."""
    indices: dict[str, int] = {}
    results = [
        [each.subject, each.check, indices.setdefault(json.dumps(_details(each)), len(indices))]
        for each in report.results
    ]
    places = {id(result): place for place, result in enumerate(report.results)}
    findings = [
        [places[id(result)] for result in sorted(entry.results, key=lambda r: bool(r.shared_with))]
        for entry in entries(report.results)
        if entry.needs_attention or entry.example.waiver
    ]
    return {
        "checks": _checks(report),
        "results": results,
        "details": list(map(json.loads, indices)),
        "findings": findings,
    }


def _checks(report: Report) -> list[dict[str, str]]:
    """Those that have a result, in the catalogue's order."""
    suites = {result.check: result.suite for result in report.results}
    records = registry().checks
    return [
        {"id": id, "suite": suites[id]}
        | ({"law": records[id].law, "why": records[id].why} if id in records else {})
        for id in dict.fromkeys([*records, *suites])
        if id in suites
    ]


def _details(result: Result) -> dict[str, Any]:
    entry = Entry([result])
    details: dict[str, Any] = {
        "status": result.status.value,
        "message": result.message,
        "members": result.members,
        "facts": [fact for fact in entry.facts.items() if fact[0] != "members"],
        "law": entry.example.sides.get(LAW),
        "remedy": entry.remedy,
        "repro": result.repro,
        "operation": result.operation,
        "ratioText": ratio_text(result),
        "layers": [[name, *errors] for name, errors in (result.layer_errors or {}).items()],
    }
    if result.ratio is not None:
        figures = (result.ratio, *(result.interval or (result.ratio, result.ratio)))
        details["ratio"] = figures if all(map(math.isfinite, figures)) else None
    return {key: value for key, value in details.items() if value}


def _printable(data: Any) -> Any:
    if isinstance(data, str):
        return printable(data, multiline=True)
    if isinstance(data, dict):
        return {key: _printable(value) for key, value in data.items()}
    return list(map(_printable, data)) if isinstance(data, list) else data
