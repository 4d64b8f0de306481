"""One project's results over its releases or commits, read from a folder in asv's format."""

from __future__ import annotations

import heapq
import itertools
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.version import InvalidVersion, Version

from dtypegate.files import read_text
from dtypegate.model.errors import UsageError
from dtypegate.model.limits import MIB

#: asv's versions of its result files and of `benchmarks.json`, and of `machine.json`.
RESULT_FORMAT, MACHINE_FORMAT = 2, 1
#: The key, which asv ignores, under which a result file says what `dtypegate history` measured.
ORIGIN, ORIGIN_SCHEMA = "dtypegate", 1
BENCHMARKS_FILE, MACHINE_FILE = "benchmarks.json", "machine.json"

_FILE_BYTES = 64 * MIB
_SHORT_HASH = 8

Json = dict[str, Any]
#: A value of each of a benchmark's parameters, as its `repr`.
Key = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Run:
    """One result file: one release or commit, on one machine, in one environment."""

    document: Json

    @property
    def origin(self) -> Json:
        origin: Json = self.document.get(ORIGIN, {})
        return origin

    @property
    def controls(self) -> dict[str, float]:
        """By benchmark, the seconds of the control timed beside it. Release 0.1.0 timed none."""
        controls: dict[str, float] = self.origin.get("controls", {})
        return controls

    @property
    def label(self) -> str:
        return plain_name(self.origin.get("label") or self.document["commit_hash"][:_SHORT_HASH])

    @property
    def is_commit(self) -> bool:
        return bool(self.origin.get("kind", "commit") == "commit")

    @property
    def place(self) -> tuple[str, str]:
        """Only runs in one place can be compared."""
        return self.document["params"]["machine"], self.document["env_name"]

    def values(self, benchmark: Mapping[str, Any]) -> dict[Key, float]:
        """Results by parameters. As in asv, none if the benchmark has changed since."""
        row = {} if self.predates(benchmark) else self._row(benchmark["name"])
        keys = itertools.product(*(row.get("params") or ()))
        pairs = zip(keys, row.get("result") or (), strict=False)
        return {key: value for key, value in pairs if value is not None and math.isfinite(value)}

    def scale(self, name: str, factor: float) -> None:
        if results := self._row(name).get("result"):
            results[:] = [each and each * factor for each in results]

    def predates(self, benchmark: Mapping[str, Any]) -> bool:
        """Whether its result is of another version of the benchmark's code."""
        version = self._row(benchmark["name"]).get("version")
        return version is not None and version != benchmark.get("version", version)

    def _row(self, name: str) -> Json:
        stored = self.document["results"].get(name, ())
        return dict(zip(self.document["result_columns"], stored, strict=False))


@dataclass(frozen=True)
class Series:
    name: str
    benchmarks: dict[str, Json]
    machines: dict[str, Json]
    #: Oldest first.
    runs: list[Run]
    #: The address that a commit's hash completes.
    commit_url: str = ""
    #: Patterns for the benchmarks that time other people's code.
    peers: Sequence[re.Pattern[str]] = ()

    def by_place(self) -> dict[tuple[str, str], list[Run]]:
        places = dict.fromkeys(run.place for run in self.runs)
        return {place: [run for run in self.runs if run.place == place] for place in places}

    def address_of(self, run: Run) -> str | None:
        has_one = self.commit_url and run.is_commit
        return self.commit_url + run.document["commit_hash"] if has_one else None

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(run.label for run in self.runs))

    @property
    def axis(self) -> str:
        return "commit" if all(run.is_commit for run in self.runs) else "version"

    @property
    def outdated(self) -> list[str]:
        """The benchmarks with results that asv drops, in silence, because their code changed."""
        benchmarks = self.benchmarks.items()
        return [name for name, each in benchmarks if any(run.predates(each) for run in self.runs)]


def plain_name(text: str) -> str:
    """The text as a name that is safe in a path, an address and a page."""
    return re.sub(r"[^\w.+-]+", "_", text).strip("._") or "_"


def read_series(folder: Path, name: str) -> Series:
    benchmarks = read_benchmarks(folder)
    machines, runs = {}, []
    for path in sorted(folder.glob(f"*/{MACHINE_FILE}")):
        machine = read_json(path, "version", MACHINE_FORMAT, needs={"machine": str})
        machines[machine["machine"]] = machine
        runs += [read_run(each) for each in sorted(path.parent.glob("*.json")) if each != path]
    return Series(name, benchmarks, machines, _oldest_first(runs))


def read_benchmarks(folder: Path) -> dict[str, Json]:
    path = folder / BENCHMARKS_FILE
    listed = read_json(path, "version", RESULT_FORMAT) if path.exists() else {}
    return {name: each for name, each in listed.items() if isinstance(each, dict)}


def read_run(path: Path) -> Run:
    needs = {"commit_hash": str, "env_name": str, "date": int, "params": dict, "results": dict}
    run = Run(read_json(path, "version", RESULT_FORMAT, needs={**needs, "result_columns": list}))
    if not isinstance(run.document["params"].get("machine"), str):
        raise damaged(path, "it names no machine")
    try:
        for name in run.document["results"]:
            run.values({"name": name})
    except TypeError:
        raise damaged(path, "a result is not a number") from None
    if run.origin:
        _require_format(path, run.origin.get("schema"), ORIGIN_SCHEMA)
    if not isinstance(run.controls, dict) or not all(map(_is_time, run.controls.values())):
        raise damaged(path, "a control's time is not a positive number")
    return run


def _is_time(value: object) -> bool:
    return isinstance(value, int | float) and 0 < value < math.inf


def read_json(
    path: Path, version_key: str, version: int, needs: Mapping[str, type] | None = None
) -> Json:
    """A JSON object of a known format version, with a value of the right type at each key."""
    try:
        document = json.loads(read_text(path, "result file", _FILE_BYTES))
    except (ValueError, RecursionError) as error:
        raise damaged(path, f"it is not valid JSON ({error})") from None
    if not isinstance(document, dict):
        raise damaged(path, "it is not a JSON object")
    _require_format(path, document.get(version_key), version)
    for key, kind in (needs or {}).items():
        if not isinstance(document.get(key), kind):
            raise damaged(path, f"it has no valid {key!r}")
    return document


def damaged(path: Path, why: str) -> UsageError:
    return UsageError(f"cannot use {path}: {why}. Restore it, or remove it and record it again.")


def _require_format(path: Path, found: object, known: int) -> None:
    if not isinstance(found, int):
        raise damaged(path, "it names no format version")
    if found != known:
        remedy = "Upgrade dtypegate" if found > known else "Convert it with `asv update`"
        raise UsageError(f"{path} has format {found}, and this dtypegate reads {known}. {remedy}.")


def _oldest_first(runs: Iterable[Run]) -> list[Run]:
    """Releases by version and commits by date, merged by the version that each commit had.

    Nothing here asks git, so the order is the same in a shallow clone or in none.
    """
    by_date = sorted(runs, key=lambda run: (run.document["date"], run.origin.get("depth", 0)))
    commits = [run for run in by_date if run.is_commit]
    releases = sorted((run for run in by_date if not run.is_commit), key=_release_order)
    return list(heapq.merge(releases, commits, key=_version))


def _version(run: Run) -> tuple[bool, Version]:
    """Runs with no version come last."""
    try:
        return False, Version(run.origin.get("release") or "")
    except InvalidVersion:
        return True, Version("0")


def _release_order(run: Run) -> tuple[object, ...]:
    # Folders may have only names to go by, where v9 comes before v10.
    pieces = re.split(r"(\d+)", run.label)
    return _version(run), [int(piece) if odd % 2 else piece for odd, piece in enumerate(pieces)]
