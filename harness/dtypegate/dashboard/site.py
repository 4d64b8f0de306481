"""Publishing the site: an overview, a page for each GPU, and asv's pages for each series."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from dtypegate.dashboard.asv_bridge import publish_series
from dtypegate.dashboard.asv_pages import ASSETS, adapt_pages
from dtypegate.dashboard.gpu import GpuRun
from dtypegate.dashboard.gpu_page import gpu_page
from dtypegate.dashboard.overview import overview_page
from dtypegate.dashboard.series import Series, plain_name
from dtypegate.model.errors import UsageError

#: Files that only a site of ours, or one of `asv publish`, has.
_SIGNS_OF_A_SITE = ("assets/offline.js", "swallow.ico")


def publish(recorded: Sequence[GpuRun | Series], folder: Path) -> None:
    """Replace `folder` with the site, once the whole of it is written."""
    folder = folder.resolve()
    try:
        _require_replaceable(folder)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{folder.name}.", dir=folder.parent) as scratch:
            draft, old = Path(scratch, "draft"), Path(scratch, "old")
            _write_site(recorded, draft)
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


def _write_site(recorded: Sequence[GpuRun | Series], folder: Path) -> None:
    for asset in filter(Path.is_file, ASSETS.rglob("*")):
        copy = folder / "assets" / asset.relative_to(ASSETS)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(asset, copy)  # without its mode: the installed files may be read-only
    sections = {}
    for each in recorded:
        name = plain_name(each.name).lower()
        while (folder / name).exists() or name == "index.html":
            name += "_"
        if isinstance(each, GpuRun):
            _write_page(folder / name, gpu_page(each))
        else:
            publish_series(each, folder / name)
            adapt_pages(each, folder / name)
        sections[name] = each
    _write_page(folder, overview_page(sections))


def _write_page(folder: Path, page: str) -> None:
    folder.mkdir(exist_ok=True)
    (folder / "index.html").write_text(page, "utf-8", "backslashreplace")
