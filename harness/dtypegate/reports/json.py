"""The report for programs. Fields may be added; `schema` changes only if one is taken away."""

from __future__ import annotations

import json

from dtypegate.results import Report

SCHEMA = 1


def render(report: Report) -> str:
    document = {
        "schema": SCHEMA,
        "command": report.command,
        "environment": report.environment,
        "results": [result.to_json() for result in report.results],
    }
    return json.dumps(document, indent=2) + "\n"
