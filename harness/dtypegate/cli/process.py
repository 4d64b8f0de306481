"""Coping with closed, full or non-blocking standard streams, and with an ASCII locale."""

from __future__ import annotations

import errno
import io
import os
import select
import sys
from typing import Any

from dtypegate.model.errors import UsageError


class _Stream(io.FileIO):
    """A stream that drops its output after a write fails.

    The failure is an error only on standard output, and not if the reader closed the pipe.
    """

    _is_lost = False

    def write(self, data: Any) -> int:
        try:
            while not self._is_lost:
                if (written := super().write(data)) is not None:
                    return written
                select.select([], [self], [])  # another process made the pipe non-blocking
        except OSError as error:
            self._is_lost = True
            if self.fileno() == 1 and error.errno != errno.EPIPE:
                raise UsageError(
                    f"cannot write to standard output: {error.strerror}. Name a file with -o."
                ) from None
        return len(data)


def open_streams() -> None:
    # Fill any closed descriptor from 0 to 2, or the next file or pipe to be opened would get it.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        given = getattr(sys, name)
        if given is getattr(sys, f"__{name}__"):  # else the caller has redirected it
            buffer = io.BufferedWriter(_Stream(descriptor, "w", closefd=False))
            encoding = given.encoding if given else "utf-8"
            text = io.TextIOWrapper(buffer, encoding, "backslashreplace", line_buffering=True)
            setattr(sys, name, text)


def leave_ascii_locale() -> None:
    """Under an ASCII locale, restart in UTF-8 mode, so that paths match those of git and uv."""
    if sys.getfilesystemencoding() == "ascii" and os.environ.get("PYTHONUTF8") != "1":
        variables = {"PYTHONIOENCODING": "ascii", **os.environ, "PYTHONUTF8": "1"}
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], variables)
