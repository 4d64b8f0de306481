"""asv's three kinds of file, built from our own measurements."""

from __future__ import annotations

import json
from collections.abc import Mapping

from dtypegate.dashboard.series import MACHINE_FORMAT, RESULT_FORMAT, Json

#: The start of a row in a result file. asv fills in the columns that are left out.
RESULT_COLUMNS = ["result", "params"]


def benchmark_entry(name: str, title: str, code: str) -> Json:
    """An entry of `benchmarks.json`, for a time in seconds."""
    return {
        "name": name,
        "pretty_name": title,
        "code": code,
        "type": "time",
        "unit": "seconds",
        "param_names": [],
        "params": [],
        "version": "1",
    }


def benchmarks_document(benchmarks: Mapping[str, Json]) -> Json:
    return {**benchmarks, "version": RESULT_FORMAT}


def machine_document(machine: Mapping[str, str]) -> Json:
    return {**machine, "version": MACHINE_FORMAT}


def environment_name(python: str, requirements: Mapping[str, str]) -> str:
    packages = [name + version for name, version in sorted(requirements.items())]
    return "-".join([f"py{python}", *packages])


def result_document(
    *,
    commit: str,
    date: float,
    machine: Mapping[str, str],
    python: str,
    requirements: Mapping[str, str],
    results: Json,
) -> Json:
    """`date` is in seconds since the epoch, and `results` holds rows of `RESULT_COLUMNS`."""
    return {
        "commit_hash": commit,
        "env_name": environment_name(python, requirements),
        "date": round(1000 * date),
        "params": {**requirements, **machine, "python": python},
        "python": python,
        "requirements": dict(requirements),
        "env_vars": {},
        "result_columns": RESULT_COLUMNS,
        "results": results,
        "durations": {},
        "version": RESULT_FORMAT,
    }


def as_text(document: Json) -> str:
    return json.dumps(document, indent=1) + "\n"
