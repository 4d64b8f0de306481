"""Every call into asv, which is an optional dependency."""

from __future__ import annotations

import html
import itertools
import json
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from dtypegate.dashboard import documents
from dtypegate.dashboard.series import BENCHMARKS_FILE, MACHINE_FILE, Json, Run, Series
from dtypegate.dashboard.steps import Line, Step, full_name, lines_of
from dtypegate.model.errors import UsageError

try:
    from asv import util
    from asv.commands.publish import Publish
    from asv.config import Config
    from asv.graph import Graph
    from asv.plugins.regressions import Regressions
    from asv.repo import Repo
except ImportError as error:
    raise UsageError(
        f"the dashboard needs asv, which does not import ({error}). Run `pip install asv`."
    ) from None

#: asv makes a link of every label. Starting them with this lets `assets/asv.js` find them.
COMMIT_MARK = "#commit:"


class _Timeline(Repo):  # type: ignore[misc]
    """Stands in for version control, which asv asks for the order of results and for tags.

    Each label is a commit of its own name. asv finds this class by `dvcs`, and builds it from the
    config's `repo`.
    """

    dvcs = "dtypegate-timeline"
    _default_branch = "main"

    def __init__(self, series: Series, mirror_path: str) -> None:
        self.series = series
        self._labels = series.labels
        self._dates = {run.label: run.document["date"] for run in series.runs}

    @classmethod
    def url_match(cls, url: str) -> bool:
        return False

    def get_tags(self) -> dict[str, str]:
        """asv writes tags along the x axis, and every point should be named there."""
        return {label: label for label in self._labels}

    def get_revisions(self, commits: Iterable[str]) -> dict[str, int]:
        return {label: place for place, label in enumerate(self._labels)}

    def get_date_from_name(self, name: str) -> int:
        return int(self._dates[name])

    def get_branch_commits(self, branch: str | None) -> list[str]:
        return self._labels

    def get_range_spec(self, commit_a: str, commit_b: str) -> tuple[str, str]:
        return commit_a, commit_b

    def get_hashes_from_range(self, ends: tuple[str, str]) -> list[str]:
        after, last = map(self._labels.index, ends)
        return self._labels[after + 1 : last + 1]


class _OurSteps(Regressions):  # type: ignore[misc]
    """Puts the overview's steps in place of those that asv has detected, so that all pages agree.

    asv runs every subclass of its publishers, in their `order`.
    """

    name = "dtypegate"
    order = Regressions.order + 1

    @classmethod
    def publish(
        cls, conf: Any, repo: Any, benchmarks: Any, graphs: Any, revisions: dict[str, int]
    ) -> None:
        if not isinstance(repo, _Timeline):
            return
        drawn = list(_curves(repo.series, graphs))
        _write_last_changes(Path(conf.html_dir), drawn, revisions)
        regressions = list(_regressions(drawn, graphs.get_params(), revisions))
        cls._save(conf, {"regressions": regressions})
        labels = {place: label for label, place in revisions.items()}
        cls._save_feed(conf, benchmarks, regressions, revisions, labels)


class _Curve(NamedTuple):
    """Where asv draws one of our lines."""

    line: Line
    graph: Any
    #: The place of the line's parameters among the benchmark's, if it has any.
    place: int | None


def _curves(series: Series, graphs: Any) -> Iterator[_Curve]:
    for runs in series.by_place().values():
        for line in lines_of(series, runs):
            keys = list(itertools.product(*line.benchmark["params"]))
            if line.key not in keys:  # a parameter that the benchmark no longer has
                continue
            for graph in graphs.get_graph_group(line.benchmark["name"]):
                if any(_is_drawn_in(graph, run) for run in line.values):
                    yield _Curve(line, graph, keys.index(line.key) if line.key else None)


def _is_drawn_in(graph: Any, run: Run) -> bool:
    variables = {f"env-{name}": each for name, each in run.document.get("env_vars", {}).items()}
    own = {name: each or "" for name, each in {**run.document["params"], **variables}.items()}
    drawn = {name: each for name, each in graph.params.items() if each is not None}
    return drawn == {**own, "branch": _Timeline._default_branch}


def _span(step: Step, revisions: dict[str, int]) -> tuple[int | None, int]:
    """asv leaves out the start of a span that holds a single commit."""
    start, end = revisions[step.previous.label], revisions[step.run.label]
    return None if end - start == 1 else start, end


def _write_last_changes(site: Path, curves: Iterable[_Curve], revisions: dict[str, int]) -> None:
    """Update the rows of the page "Benchmark list"."""
    lists = defaultdict(list)
    for curve in curves:
        lists[site / f"{Graph.get_file_path(curve.graph.params, 'summary')}.json"].append(curve)
    for path, listed in lists.items():
        rows = {(row["name"], row["idx"]): row for row in json.loads(path.read_bytes())}
        for line, _, place in listed:
            step = line.steps[-1] if line.steps else None
            rows[line.benchmark["name"], place].update(
                last_value=line.latest,
                prev_value=step and step.before,
                change_rev=step and _span(step, revisions),
            )
        path.write_text(json.dumps(list(rows.values())))


def _regressions(
    curves: Iterable[_Curve], choices: Json, revisions: dict[str, int]
) -> Iterator[list[Any]]:
    """The entries of `regressions.json`. `choices` has the values of each of a graph's params."""
    for line, graph, place in curves:
        if steps := [step for step in line.regressions if _is_drawn_in(graph, step.run)]:
            yield [
                full_name(line.benchmark["name"], line.key),
                f"{graph.path}.json",
                {name: each for name, each in graph.params.items() if len(choices[name]) > 1},
                place,
                line.latest,
                min(step.before for step in steps),
                [(*_span(step, revisions), step.before, step.after) for step in steps],
            ]


def read_config(path: Path) -> Json:
    try:
        settings: Json = util.load_json(str(path), js_comments=True)
    except util.UserError as error:
        raise ValueError(str(error)) from None
    return settings


def publish_series(series: Series, folder: Path) -> None:
    """Write asv's own site for one series."""
    with tempfile.TemporaryDirectory(prefix="dtypegate-") as staged:
        _stage(series, Path(staged))
        config = Config()
        vars(config).update(
            project=series.name,
            project_url="../index.html",
            show_commit_url=COMMIT_MARK,
            hash_length=max(map(len, series.labels)),
            dvcs=_Timeline.dvcs,
            repo=series,
            results_dir=staged,
            html_dir=str(folder),
        )
        try:
            Publish.run(config, pull=False)
        except (util.UserError, KeyError, ValueError) as error:
            raise UsageError(
                f"asv cannot publish the results of {series.name}: {error}. "
                "Restore the files, or record them again."
            ) from None


def _stage(series: Series, folder: Path) -> None:
    """Copy the series with labels for hashes, and escape what asv's pages insert as HTML."""
    benchmarks = {
        name: _escaped(benchmark, ("code", "pretty_name"))
        for name, benchmark in series.benchmarks.items()
        if any(run.values(benchmark) for run in series.runs)  # or its graph would be empty
    }
    (folder / BENCHMARKS_FILE).write_text(
        documents.as_text(documents.benchmarks_document(benchmarks))
    )
    for number, (name, machine) in enumerate(series.machines.items()):
        home = folder / str(number)
        home.mkdir()
        described = _escaped(machine, machine.keys() - {"machine"})
        (home / MACHINE_FILE).write_text(documents.as_text(described))
        for place, run in enumerate(run for run in series.runs if run.place[0] == name):
            relabelled = {**run.document, "commit_hash": run.label}
            (home / f"{place}.json").write_text(documents.as_text(relabelled))


def _escaped(document: Json, keys: Iterable[str]) -> dict[str, Any]:
    texts = {key: document[key] for key in keys if isinstance(document.get(key), str)}
    return {**document, **{key: html.escape(text, quote=False) for key, text in texts.items()}}
