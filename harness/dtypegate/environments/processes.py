"""Running git, uv and other tools, so that an interrupt leaves none of them behind."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence

from dtypegate.model.errors import UsageError


def run_tool(
    command: Sequence[str | os.PathLike[str]], variables: Mapping[str, str]
) -> subprocess.CompletedProcess[str]:
    """Run to the end, with exactly these environment variables, and keep what it prints."""
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=variables,
            encoding="utf-8",
            errors="surrogateescape",
            start_new_session=True,
        )
    except OSError as error:
        raise UsageError(f"cannot run {command[0]}: {error.strerror}. Install it.") from None
    with process:
        try:
            out, err = process.communicate()
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # with the compilers that a build started
            raise
    return subprocess.CompletedProcess(command, process.returncode, out, err)
