"""Adding timings to a folder in asv's format."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from dtypegate.commands.bench.listing import Listed
from dtypegate.dashboard import documents
from dtypegate.dashboard.points import Point, digest
from dtypegate.dashboard.sampling import Reading
from dtypegate.dashboard.series import (
    BENCHMARKS_FILE,
    MACHINE_FILE,
    ORIGIN,
    ORIGIN_SCHEMA,
    Json,
    Run,
    plain_name,
    read_benchmarks,
    read_run,
    read_series,
)
from dtypegate.files import write_atomically
from dtypegate.model.errors import UsageError

_QUOTED_PATH = re.compile(r"""(?<=["'])[/~][^"']+""")
_LONGEST_NAME = 80


@dataclass(frozen=True, kw_only=True)
class Slot:
    """The result file of one point, on one machine and in one environment."""

    folder: Path
    point: Point
    machine: Mapping[str, str]
    python: str
    requirements: Mapping[str, str]

    def covered(self) -> set[str]:
        """The keys of the targets and statements that need no measuring."""
        run = self._recorded()
        return set(run.origin.get("covers", ())) if run else set()

    def add(self, readings: Mapping[Listed, Reading], covers: Collection[str]) -> None:
        """Figures that are there already stay. The result file is written last, in one step."""
        run = self._recorded()
        document = run.document if run else self._new_document()
        results, origin = document["results"], document[ORIGIN]
        origin["covers"] = sorted({*covers, *origin.get("covers", ())})
        benchmarks = read_benchmarks(self.folder)
        for listed, reading in readings.items():
            entry = _benchmark(listed)
            benchmarks.setdefault(name := entry["name"], entry)
            if name not in results:
                results[name] = [[_rounded(reading.seconds)], []]
                origin.setdefault("controls", {})[name] = _rounded(reading.control)

        path = self._path()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise unwritable(path.parent, error.strerror) from None
        for file, content in (
            (self.folder / BENCHMARKS_FILE, documents.benchmarks_document(benchmarks)),
            (path.with_name(MACHINE_FILE), documents.machine_document(self.machine)),
            (path, document),
        ):
            write_atomically(file, documents.as_text(content))

    def _recorded(self) -> Run | None:
        run = read_run(path) if (path := self._path()).exists() else None
        return run if run and run.origin.get("content") == self.point.content else None

    def _path(self) -> Path:
        environment = plain_name(documents.environment_name(self.python, self.requirements))
        return self.folder / self.machine["machine"] / f"{self.point.commit[:8]}-{environment}.json"

    def _new_document(self) -> Json:
        point = self.point
        document = documents.result_document(
            commit=point.commit,
            date=point.date,
            machine=self.machine,
            python=self.python,
            requirements=self.requirements,
            results={},
        )
        document[ORIGIN] = {
            "schema": ORIGIN_SCHEMA,
            "kind": point.kind,
            "label": self._unique_label(),
            "release": point.release,
            "depth": point.depth,
            "content": point.content,
        }
        return document

    def _unique_label(self) -> str:
        """Two folders may share a name or a version, and still be two points."""
        runs = read_series(self.folder, "").runs
        labels = {run.document["commit_hash"]: run.label for run in runs}
        label = plain_name(self.point.label)
        if label in labels.values():
            label += f"+{self.point.commit[:6]}"
        return labels.get(self.point.commit, label)


def unwritable(folder: Path, why: str | None) -> UsageError:
    return UsageError(f"cannot write {folder}: {why}. Name another folder with --results.")


def _rounded(seconds: float) -> float:
    return float(f"{seconds:.4g}")


def _benchmark(listed: Listed) -> Json:
    subject, title, code = (
        _QUOTED_PATH.sub("...", text)
        for text in (listed.subject, listed.operation.name, listed.operation.statement)
    )
    name = f"{_identifier(listed.subject)}.{_identifier(listed.operation.name)}"
    return {**documents.benchmark_entry(name, title, code), "group": subject}


def _identifier(text: str) -> str:
    """asv uses names as file names and as HTML. A digest tells apart those that lose much."""
    name = re.sub(r"\W+", "_", _QUOTED_PATH.sub("", text), flags=re.ASCII).strip("_")
    if len(name) <= _LONGEST_NAME and re.fullmatch(r"[\w.:]+", text, re.ASCII):
        return name
    return f"{name[:_LONGEST_NAME]}_{digest(text)[:6]}"
