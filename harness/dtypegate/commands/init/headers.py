"""Finding the C or C++ header that declares a subject's members."""

from __future__ import annotations

import dataclasses
import itertools
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from dtypegate.commands.check import finished_run
from dtypegate.config.settings import Settings
from dtypegate.model import limits
from dtypegate.model.results import Status
from dtypegate.model.spec import SubjectSpec
from dtypegate.registry import LOAD

_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".cuh")
_NOT_OURS = re.compile(
    r"\..*|build|dist|tests?|third_?party|3rdparty|extern(al)?|vendor(ed)?|node_modules"
    r"|site-packages"
)
_ENUM = re.compile(rb"\benum\b[^{};()]*\{([^{}]*)")
_WORD = re.compile(rb"[a-z_]\w*")
_MOST_HEADERS = 5000
_MOST_TRIED = 3


def find_headers(
    folder: Path, members: Mapping[str, Collection[str]], settings: Settings
) -> tuple[dict[str, Path], dict[str, str]]:
    """Find the header that declares each target's members.

    Returns the headers by target and, for the other targets, why a likely header was rejected.
    """
    bodies = {file: words for file in _headers_in(folder) if (words := _enum_words(file))}
    trials = {}
    for target, names in members.items():
        shares = {file: max(_share(names, each) for each in bodies[file]) for file in bodies}
        likely = sorted((file for file in shares if shares[file] > 0.5), key=lambda f: -shares[f])
        trials.update({f"{target}[{file}]": (target, file) for file in likely[:_MOST_TRIED]})
    errors = _errors_of(trials, settings) if trials else {}
    paired: dict[str, Path] = {}
    problems: dict[str, str] = {}
    for label, (target, file) in trials.items():
        if label in errors:
            problems.setdefault(target, f"{os.path.relpath(file)}: {errors[label]}")
        else:
            paired.setdefault(target, file)
    return paired, {target: why for target, why in problems.items() if target not in paired}


def _headers_in(folder: Path) -> Iterator[Path]:
    def files() -> Iterator[Path]:
        for parent, children, names in os.walk(folder):
            children[:] = sorted(each for each in children if not _NOT_OURS.fullmatch(each))
            yield from (Path(parent, name) for name in sorted(names) if name.endswith(_SUFFIXES))

    return itertools.islice(files(), _MOST_HEADERS)


def _enum_words(file: Path) -> list[Sequence[str]]:
    """The words in each enum's body: a rough filter before the sync suite reads the header."""
    try:
        is_readable = file.is_file() and file.stat().st_size <= limits.HEADER_BYTES
        text = file.read_bytes().lower() if is_readable else b""
    except OSError:
        return []
    return [[word.decode() for word in _WORD.findall(body)] for body in _ENUM.findall(text)]


def _share(names: Collection[str], words: Sequence[str]) -> float:
    """The fraction of the names that some word ends with, so that any prefix is allowed."""
    text = " ".join(words) + " "
    return sum(f"{name.lower()} " in text for name in names) / len(names)


def _errors_of(trials: Mapping[str, tuple[str, Path]], settings: Settings) -> dict[str, str]:
    """Run the sync suite on each candidate header, and return its errors by label."""
    specs = tuple(
        SubjectSpec(target=target, name=label, header=(str(file),))
        for label, (target, file) in trials.items()
    )
    alone = dataclasses.replace(
        settings, subjects=specs, suites=("sync",), required_suites=(), waivers=()
    )
    return {
        result.subject: result.message
        for result in finished_run(alone).results()
        if result.status is Status.ERROR and (result.suite == "sync" or result.check == LOAD.id)
    }
