"""Running uv, the installer."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path

import tomlkit

from dtypegate.environments.indexes import indexes
from dtypegate.environments.processes import run_tool
from dtypegate.model.errors import UsageError
from dtypegate.worker.interpreter import without_python_path

_REASON_LINES = 30
_DOES_NOT_BUILD = re.compile(r"Failed to [a-z ]+ `[\w.-]+==([^`]+)`")
# The variables passed on to uv. They affect access to indexes and caching, not what is installed.
_PASSED_ON = re.compile(
    r"UV_(INDEX_\w+_(USERNAME|PASSWORD)|KEYRING_PROVIDER|CREDENTIALS_DIR|INSECURE_HOST|NATIVE_TLS"
    r"|SYSTEM_CERTS|OFFLINE|HTTP_\w+|\w+_TIMEOUT|CONCURRENT_\w+|CACHE_DIR|NO_CACHE|LINK_MODE"
    r"|GIT_LFS|LIBC|STACK_SIZE)"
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
    inherited = without_python_path().items()
    kept = {k: v for k, v in inherited if not k.startswith("UV_") or _PASSED_ON.fullmatch(k)}
    settings = indexes()
    with tempfile.NamedTemporaryFile(suffix=".toml") as config:
        config.write(tomlkit.dumps(settings.config).encode(errors="surrogateescape"))
        config.flush()
        done = run_tool(
            [find_uv_bin(), *options, "--config-file", config.name, *arguments],
            {**kept, **settings.variables, **variables},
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
