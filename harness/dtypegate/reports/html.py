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

from dtypegate.model.results import IDENTITY, LAW, MEMBERS, Report, Result
from dtypegate.model.wording import log_line, printable
from dtypegate.registry import registry
from dtypegate.reports import text
from dtypegate.reports.digest import Entry, entries, environment_lines, ratio_text, tally, verdict

_SCRIPTS = (
    "common",
    "filter",
    "selection",
    "details",
    "findings",
    "ratios",
    "layers",
    "matrix",
    "main",
)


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
    """Thousands of results repeat a few subjects, checks and details, so each is three indices."""
    checks = _checks(report)
    check_places = {check["id"]: place for place, check in enumerate(checks)}
    subjects: dict[str, int] = {}
    details: dict[str, int] = {}
    results = [
        [
            subjects.setdefault(each.subject, len(subjects)),
            check_places[each.check],
            details.setdefault(json.dumps(_details(each)), len(details)),
        ]
        for each in report.results
    ]
    return {
        "subjects": list(subjects),
        "members": [report.details.get(MEMBERS, {}).get(name, []) for name in subjects],
        "checks": checks,
        "details": list(map(json.loads, details)),
        "results": results,
        "lists": _lists(report),
    }


def _lists(report: Report) -> dict[str, list[list[int]]]:
    """The lines of each list on the page. A line is the indices of its results, example first."""
    places = {id(result): place for place, result in enumerate(report.results)}

    def line(entry: Entry) -> list[int]:
        return list(dict.fromkeys(places[id(each)] for each in (entry.example, *entry.results)))

    grouped = entries(report.results)
    return {
        "identities": [[places[id(each)]] for each in report.results if each.cause == IDENTITY],
        "findings": [line(each) for each in grouped if each.needs_attention],
        "notes": [line(each) for each in grouped if each.is_note],
    }


def _checks(report: Report) -> list[dict[str, str]]:
    """The checks that have a result, in the catalogue's order."""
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
        "law": result.sides.get(LAW),
        "remedy": entry.remedy,
        "repro": result.repro,
        "operation": result.operation,
        "ratioText": ratio_text(result),
        "layers": [[name, *errors] for name, errors in (result.layer_errors or {}).items()],
    }
    if result.ratio is not None and math.isfinite(result.ratio):
        ends = result.interval or (result.ratio, result.ratio)
        details["ratio"] = [result.ratio, *(end if math.isfinite(end) else None for end in ends)]
    return {key: value for key, value in details.items() if value}


def _printable(data: Any) -> Any:
    if isinstance(data, str):
        return printable(data, multiline=True)
    if isinstance(data, dict):
        return {key: _printable(value) for key, value in data.items()}
    return list(map(_printable, data)) if isinstance(data, list) else data
