"""Every call into asv, which is an optional dependency."""

from __future__ import annotations

import html
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from dtypegate.dashboard import documents
from dtypegate.dashboard.series import BENCHMARKS_FILE, MACHINE_FILE, Json, Series
from dtypegate.model.errors import UsageError

try:
    from asv import util
    from asv.commands.publish import Publish
    from asv.config import Config
    from asv.repo import Repo
except ImportError as error:
    raise UsageError(
        f"the dashboard needs asv, which does not import ({error}). Run `pip install asv`."
    ) from None


class _Timeline(Repo):  # type: ignore[misc]
    """Stands in for version control, which asv asks for the order of results and for tags.

    Each label is a commit of its own name. asv finds this class by `dvcs`, and builds it from the
    config's `repo`.
    """

    dvcs = "dtypegate-timeline"
    _default_branch = "main"

    def __init__(self, series: Series, mirror_path: str) -> None:
        self._labels = series.labels
        self._dates = {run.label: run.document["date"] for run in series.runs}
        self._tags = list(dict.fromkeys(run.label for run in series.runs if not run.is_commit))

    @classmethod
    def url_match(cls, url: str) -> bool:
        return False

    def get_tags(self) -> dict[str, str]:
        return {label: label for label in self._tags}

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
            # asv opens this when a point is clicked; with no such address, stay on the site.
            show_commit_url=series.commit_url or "#/?at=",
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
    script = folder / "graphdisplay.js"
    text = script.read_text(encoding="utf-8")
    script.write_text(text.replace("Label = 'commits'", f"Label = '{series.axis}s'"), "utf-8")


def _stage(series: Series, folder: Path) -> None:
    """Copy the series with labels for hashes, and escape what asv's pages insert as HTML."""
    benchmarks = {
        name: _escaped(benchmark, ("code", "pretty_name"))
        for name, benchmark in series.benchmarks.items()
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
