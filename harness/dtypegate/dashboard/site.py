"""Publishing the site: an overview, and asv's pages for each series."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from dtypegate.dashboard.asv_bridge import publish_series
from dtypegate.dashboard.offline import ASSETS, make_offline
from dtypegate.dashboard.overview import overview_page
from dtypegate.dashboard.series import Series, plain_name
from dtypegate.model.errors import UsageError

#: Files that only a site of ours, or one of `asv publish`, has.
_SIGNS_OF_A_SITE = ("assets/offline.js", "swallow.ico")


def publish(all_series: Sequence[Series], folder: Path) -> None:
    """Replace `folder` with the site, once the whole of it is written."""
    folder = folder.resolve()
    try:
        _require_replaceable(folder)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{folder.name}.", dir=folder.parent) as scratch:
            draft, old = Path(scratch, "draft"), Path(scratch, "old")
            _write_site(all_series, draft)
            try:
                if folder.exists():
                    folder.rename(old)
                draft.rename(folder)
            finally:
                if old.exists() and not folder.exists():
                    old.rename(folder)
    except OSError as error:
        raise UsageError(
            f"cannot write {folder}: {error.strerror}. Name another with -o."
        ) from None


def _require_replaceable(folder: Path) -> None:
    if not folder.exists() or not any(folder.iterdir()):
        return
    is_site = any((folder / sign).is_file() for sign in _SIGNS_OF_A_SITE)
    if not is_site or (folder / ".git").exists() or Path.cwd().is_relative_to(folder):
        raise UsageError(
            f"{folder} holds more than a dashboard, or is in use, and publishing would replace it. "
            "Name a new or empty folder with -o."
        )


def _write_site(all_series: Sequence[Series], folder: Path) -> None:
    for asset in filter(Path.is_file, ASSETS.rglob("*")):
        copy = folder / "assets" / asset.relative_to(ASSETS)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(asset, copy)  # without its mode: the installed files may be read-only
    sites = {}
    for series in all_series:
        name = plain_name(series.name).lower()
        while (folder / name).exists() or name == "index.html":
            name += "_"
        publish_series(series, folder / name)
        make_offline(folder / name)
        sites[name] = series
    (folder / "index.html").write_text(overview_page(sites), "utf-8", "backslashreplace")
