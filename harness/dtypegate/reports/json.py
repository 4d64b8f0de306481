"""The report for programs. Fields may be added; `schema` changes only if one is taken away."""

from __future__ import annotations

import dataclasses
import json
from pathlib import Path
from typing import Any

from dtypegate.files import read_text
from dtypegate.model import limits
from dtypegate.model.errors import UsageError
from dtypegate.model.results import MEMBERS, Report, Result
from dtypegate.model.wording import describe
from dtypegate.reports import text

SCHEMA = 1
_COMMON_FIELDS = ("schema", "command", "environment", "seconds", "conclusion", "results")


def render(report: Report) -> str:
    document = {
        "schema": SCHEMA,
        "command": report.command,
        "environment": report.environment,
        "seconds": round(report.seconds, 3),
        **({"conclusion": report.conclusion} if report.conclusion else {}),
        **report.details,
        "results": [result.to_json() for result in report.results],
    }
    return json.dumps(document, indent=2) + "\n"


def read(path: Path) -> Report:
    """The inverse of `render`. Fields that a later release has added to a result are left out."""
    content = read_text(path, "report", limits.REPORT_BYTES)
    try:
        document = json.loads(content)
        if document["schema"] != SCHEMA:
            raise UsageError(
                f"{path} is a report of schema {document['schema']!r}, and this release reads "
                f"{SCHEMA}. Upgrade dtypegate."
            )
        results = list(map(_result, document["results"]))
        command, seconds = str(document["command"]), float(document.get("seconds", 0))
        conclusion = str(document.get("conclusion", ""))
        details = {key: value for key, value in document.items() if key not in _COMMON_FIELDS}
        report = Report(command, results, document["environment"], seconds, conclusion, details)
        # These read the fields, so one of the wrong type shows here.
        text.render(report)
        for names in details.get(MEMBERS, {}).values():
            ", ".join(names)
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise UsageError(
            f"{path} is not a whole dtypegate report ({describe(error)}). "
            "Write one with `--format json -o FILE`."
        ) from None
    return report


def _result(data: dict[str, Any]) -> Result:
    known = {each.name for each in dataclasses.fields(Result)}
    return Result.from_json({key: value for key, value in data.items() if key in known})
