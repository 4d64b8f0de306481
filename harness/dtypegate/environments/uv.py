"""The installer."""

from __future__ import annotations

import os
import re
from pathlib import Path

from dtypegate.environments.processes import run_tool
from dtypegate.model.errors import UsageError
from dtypegate.worker.interpreter import without_python_path

_REASON_LINES = 30
_DOES_NOT_BUILD = re.compile(r"Failed to [a-z ]+ `[\w.-]+==([^`]+)`")
# uv ignores pip's variables, but whoever set them means them.
_FROM_PIP = {
    "PIP_INDEX_URL": "UV_DEFAULT_INDEX",
    "PIP_EXTRA_INDEX_URL": "UV_INDEX",
    "PIP_FIND_LINKS": "UV_FIND_LINKS",
}
_INDEX_VARIABLES = (
    *_FROM_PIP.values(),
    "UV_INDEX_URL",
    "UV_EXTRA_INDEX_URL",
    "UV_CONSTRAINT",
    "UV_OVERRIDE",
    "UV_EXCLUDE_NEWER",
    "UV_TORCH_BACKEND",
)


class InstallError(UsageError):
    """A source does not build or install. The message ends with the installer's reason."""

    #: The version of a release that the resolver chose, and could not build.
    unbuildable: str | None = None
    #: The index was reached, and has no release that fits.
    has_no_solution = False


def uv(*arguments: str | Path, **variables: str) -> str:
    """Run uv and return what it prints. Raises `InstallError` with its reason."""
    try:
        from uv import find_uv_bin
    except ImportError:
        raise UsageError("installing a source needs uv. Run `pip install uv`.") from None

    options = ("--color", "never", "--no-progress", "--no-python-downloads")
    done = run_tool(
        [find_uv_bin(), *options, *arguments],
        {**without_python_path(), **index_settings(), **variables},
    )
    if done.returncode:
        lines = [line for line in done.stderr.splitlines() if line.strip()]
        reason = "\n".join(line for line in lines[-_REASON_LINES:] if not line.startswith("Using "))
        error = InstallError(re.sub(r"(?<=://)[^/@\s]+@", "", reason))  # no credentials in a log
        # uv has one exit status for all of these, and tells them apart only in what it prints.
        error.unbuildable = next(iter(_DOES_NOT_BUILD.findall(reason)), None)
        is_offline = "network was disabled" in reason
        error.has_no_solution = "No solution found" in reason and not is_offline
        raise error
    return done.stdout


def index_settings() -> dict[str, str]:
    """The environment variables that decide what a requirement resolves to."""
    settings = {name: os.environ[name] for name in _INDEX_VARIABLES if name in os.environ}
    for pips, ours in _FROM_PIP.items():
        is_set = ours in settings or (ours == "UV_DEFAULT_INDEX" and "UV_INDEX_URL" in settings)
        values = os.environ.get(pips, "").split()
        if ours == "UV_FIND_LINKS":  # pip passes over a folder that is not there
            values = [",".join(each for each in values if "://" in each or Path(each).exists())]
        if any(values) and not is_set:
            settings[ours] = " ".join(values)
    return settings


def index_options() -> list[str]:
    """Options for commands that resolve: uv has no variable for this one."""
    forbidden = os.environ.get("PIP_NO_INDEX") or os.environ.get("UV_NO_INDEX") or ""
    return ["--no-index"] if forbidden.lower() in ("1", "true", "yes", "on") else []
