"""Where a project keeps its results and its site, with or without an asv config."""

from __future__ import annotations

import contextlib
import re
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path

from dtypegate.config.file import nearest_pyproject
from dtypegate.dashboard.gpu import GpuRun, read_gpu_run
from dtypegate.dashboard.series import Json, Series, read_series
from dtypegate.dashboard.steps import without_drift
from dtypegate.model.errors import UsageError


@dataclass(frozen=True)
class Project:
    root: Path
    results: Path

    @classmethod
    def here(cls, results: str | None = None) -> Project:
        """The project of the nearest `pyproject.toml`, or else the current folder."""
        pyproject = nearest_pyproject()
        root = pyproject.parent if pyproject and not _asv_config(Path.cwd()) else Path.cwd()
        return cls(root, Path(results) if results else root / "results")

    def history(self, name: str) -> Path:
        return self.results / "history" / name

    def site(self) -> Path:
        return self.root / str(_asv_settings(self.root).get("html_dir", ".asv/html"))

    def recorded(self) -> list[GpuRun | Series]:
        """What the GPU benchmark, `asv run` and `dtypegate history` have recorded."""
        owner = self._owner()
        settings = _asv_settings(owner)
        url = str(settings.get("show_commit_url", ""))
        url = url if re.match("https?://", url) else ""
        own = self.results
        if own == self.root / "results":
            own = self.root / settings.get("results_dir", "results")
        name = str(settings.get("project") or package_name(owner) or "benchmarks")
        found = [
            replace(read_series(own, name), peers=_peers(settings)),
            *(read_series(each, each.name) for each in sorted(self.history("").glob("*/"))),
        ]
        return [
            *(read_gpu_run(each, url) for each in sorted(self.results.glob("gpu/*.json"))),
            *(
                without_drift(replace(series, commit_url=url))
                for series in found
                if series.runs and series.benchmarks
            ),
        ]

    def _owner(self) -> Path:
        """The folder whose configs describe the results, which may be another project's."""
        above = self.results.resolve().parent
        is_ours = above.is_relative_to(self.root.resolve()) and not _asv_config(above)
        return self.root if is_ours else above


def package_name(folder: Path) -> str | None:
    """The name in the folder's `pyproject.toml`, if there is one."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        pyproject = tomllib.loads((folder / "pyproject.toml").read_text(encoding="utf-8"))
        return str(pyproject["project"]["name"])
    return None


def _asv_config(folder: Path) -> Path | None:
    candidates = (folder / "asv.conf.json", folder / "asv.conf.jsonc")
    return next((each for each in candidates if each.is_file()), None)


def _asv_settings(folder: Path) -> Json:
    from dtypegate.dashboard.asv_bridge import read_config

    path = _asv_config(folder)
    try:
        return read_config(path) if path else {}
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {path}: {error}") from None


def _peers(settings: Json) -> list[re.Pattern[str]]:
    """asv's way to say that a benchmark can have no regression is a first commit of null."""
    key = "regressions_first_commits"
    try:
        return [re.compile(each) for each, first in settings.get(key, {}).items() if first is None]
    except (AttributeError, re.error) as error:
        raise UsageError(f"asv's {key} must map patterns to commits or null: {error}") from None
