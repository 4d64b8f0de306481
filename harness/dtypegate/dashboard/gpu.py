"""The figures of a GPU benchmark run, as a series. They are converted at each publishing."""

from __future__ import annotations

import datetime
import itertools
import math
from collections import defaultdict
from pathlib import Path

from dtypegate.dashboard import documents
from dtypegate.dashboard.series import Json, Run, Series, damaged, plain_name, read_json
from dtypegate.model.wording import describe

_SCHEMA = 1
_TABLES = {"device_time": "device time", "host_time": "host time"}


def read_gpu_series(path: Path, commit_url: str | None = None) -> Series:
    figures = read_json(path, "schema", _SCHEMA)
    try:
        return _series(figures, commit_url)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise damaged(path, f"it is not a GPU benchmark's output ({describe(error)})") from None


def _series(figures: Json, commit_url: str | None) -> Series:
    benchmarks, results = {}, {}
    for (table, shape), times in _times(figures).items():
        cases, implementations = (list(dict.fromkeys(each)) for each in zip(*times, strict=True))
        name = f"{table}.{shape}"
        benchmarks[name] = documents.benchmark_entry(
            name,
            title=f"{_TABLES[table]}, {shape}",
            code=f"Median {_TABLES[table]} of one call on a {shape} matrix.",
            params={"case": cases, "implementation": implementations},
        )
        cells = itertools.product(cases, implementations)
        results[name] = [[times.get(cell, math.nan) for cell in cells], benchmarks[name]["params"]]

    versions = {key: value for key, value in figures["environment"].items() if value}
    device, python = versions.pop("device"), versions.pop("python")
    machine = {"machine": plain_name(device), "gpu": device}
    document = documents.result_document(
        commit=figures["commit"] or "latest",
        date=datetime.datetime.fromisoformat(figures["date"]).timestamp(),
        machine=machine,
        python=python,
        requirements=versions,
        results=results,
    )
    machines = {machine["machine"]: documents.machine_document(machine)}
    return Series(device, benchmarks, machines, [Run(document)], commit_url)


def _times(figures: Json) -> dict[tuple[str, str], dict[tuple[str, str], float]]:
    """Seconds by table and shape, then by case and implementation."""
    times: dict[tuple[str, str], dict[tuple[str, str], float]] = defaultdict(dict)
    for table in _TABLES:
        for row in figures[table]:
            cells = times[table, "x".join(str(int(size)) for size in row["shape"])]
            if "floor_us" in row:
                cells[row["case"], "floor"] = row["floor_us"] * 1e-6
            cells[row["case"], row["implementation"]] = row["median_us"] * 1e-6
    return times
