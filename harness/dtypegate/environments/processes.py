"""Running git, uv and other tools so that they are killed when the run ends, for any reason."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from typing import IO

from dtypegate.model.errors import UsageError

# Waits for its input to close, which happens when this process exits, then kills the group.
_WATCHDOG = ("/bin/sh", "-c", 'read line; kill -s KILL -- "-$1"', "watchdog")


def run_tool(
    command: Sequence[str | os.PathLike[str]],
    variables: Mapping[str, str],
    *,
    stdin: IO[bytes] | int = subprocess.DEVNULL,
    stdout: IO[bytes] | int = subprocess.PIPE,
) -> subprocess.CompletedProcess[str]:
    """Run to the end, with exactly these environment variables, and keep what it prints."""
    try:
        process = subprocess.Popen(
            command,
            stdin=stdin,
            stdout=stdout,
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
            with _watched(process.pid):
                out, err = process.communicate()
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # with the compilers that a build started
            raise
    return subprocess.CompletedProcess(command, process.returncode, out or "", err)


@contextlib.contextmanager
def _watched(group: int) -> Iterator[None]:
    """Keep a watchdog that kills the process group if this process dies, even by SIGKILL."""
    with subprocess.Popen(
        [*_WATCHDOG, str(group)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as watchdog:
        try:
            yield
        finally:
            watchdog.kill()
