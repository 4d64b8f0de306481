"""Finding and running the system's compiler."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass

from dtypegate.headers.model import HeaderError

MAX_OUTPUT_BYTES = 64 * 2**20
_COMPILERS = ("c++", "g++", "clang++", "cc", "gcc", "clang")
_ERROR = re.compile(r"^(.*?):(?:\d+:)* (?:fatal )?error: (.*)$", re.MULTILINE)


@dataclass(frozen=True)
class Language:
    name: str
    standard: tuple[str, ...]
    preprocessed: str

    @property
    def options(self) -> tuple[str, ...]:
        return ("-x", self.name, *self.standard)


CXX = Language("c++", ("-std=c++20", "-fno-access-control"), "c++-cpp-output")
C = Language("c", ("-std=gnu17",), "cpp-output")


@dataclass(frozen=True)
class Diagnostic:
    file: str
    message: str
    text: str


@dataclass(frozen=True)
class CompilerRun:
    """`errors` is empty exactly when the compiler succeeded."""

    output: bytes
    errors: list[Diagnostic]


def find_compiler() -> tuple[str, ...]:
    """The command in $CXX, else the first usual compiler on the PATH."""
    if chosen := os.environ.get("CXX", "").strip():
        command = [chosen] if shutil.which(chosen) else shlex.split(chosen)
        if not shutil.which(command[0]):
            raise HeaderError(
                f"the compiler {command[0]!r}, named by CXX, was not found. "
                "Set CXX to g++ or clang++, or unset it."
            )
        return tuple(command)
    for name in _COMPILERS:
        if shutil.which(name):
            return (name,)
    raise HeaderError(
        "reading a header needs a C++ compiler, and none is on the PATH. "
        "Install g++ or clang++, or name one in the CXX environment variable."
    )


def run_compiler(command: Sequence[str]) -> CompilerRun:
    with tempfile.TemporaryFile() as log:
        try:
            process = subprocess.Popen(
                [*command, "-w"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                env={**os.environ, "LC_ALL": "C"},  # We read its messages.
            )
        except (OSError, ValueError) as error:
            raise HeaderError(f"the compiler {command[0]!r} did not start: {error}") from None
        with process:
            assert process.stdout is not None
            output = process.stdout.read(MAX_OUTPUT_BYTES + 1)
            if len(output) > MAX_OUTPUT_BYTES:
                process.kill()
                raise HeaderError(
                    f"the header expands to more than the limit of {MAX_OUTPUT_BYTES >> 20} MiB. "
                    "Name the smaller header that defines the enum."
                )
        if process.returncode == 0:
            return CompilerRun(output, [])
        log.seek(0)
        messages = log.read(MAX_OUTPUT_BYTES).decode(errors="surrogateescape")
    errors = [Diagnostic(found[1], found[2], found[0]) for found in _ERROR.finditer(messages)]
    summary = f"{command[0]} exited with status {process.returncode} {messages[:300]}".strip()
    return CompilerRun(output, errors or [Diagnostic("", summary, summary)])
