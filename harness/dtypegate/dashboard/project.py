"""Where a project keeps its results and its site, with or without an asv config."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from dtypegate.config.file import nearest_pyproject
from dtypegate.dashboard.gpu import read_gpu_series
from dtypegate.dashboard.series import Json, Series, read_series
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
        return self.root / str(self._asv_settings().get("html_dir", ".asv/html"))

    def series(self) -> list[Series]:
        """What `asv run`, GPU benchmarks and `dtypegate history` have recorded."""
        settings = self._asv_settings()
        name, url = settings.get("project", self.root.name), settings.get("show_commit_url")
        own = self.results
        if own == self.root / "results":
            own = self.root / settings.get("results_dir", "results")
        found = [
            *(read_series(each, each.name) for each in sorted(self.history("").glob("*/"))),
            read_series(own, name, url),
            *(read_gpu_series(each, url) for each in sorted(self.results.glob("gpu/*.json"))),
        ]
        return [series for series in found if series.runs and series.benchmarks]

    def _asv_settings(self) -> Json:
        from dtypegate.dashboard.asv_bridge import read_config

        path = _asv_config(self.root)
        try:
            return read_config(path) if path else {}
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot read {path}: {error}") from None


def _asv_config(folder: Path) -> Path | None:
    candidates = (folder / "asv.conf.json", folder / "asv.conf.jsonc")
    return next((each for each in candidates if each.is_file()), None)
