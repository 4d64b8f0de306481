"""Whether a cause that a waiver or a snapshot stored is the cause of a result.

A cause is an id such as `not-hashable`, or an id and a detail such as `raises:TypeError`. Release
0.1.0 stored a sentence instead. Each suite's table in this folder holds those sentences as regular
expressions, with the ids that each stands for; `\\1` is the expression's first group.
The table of `run` holds for every suite, since the harness reports crashes under any check.
"""

from __future__ import annotations

import functools
import re
from pathlib import Path

from dtypegate.model.results import Result
from dtypegate.model.wording import printable

_SOURCE_FILE = r"[\w+-]+\.(?:py|pyi|h|hh|hpp|hxx|cuh|inc|def|c|cc|cpp|cu)\b"
_FOLDERS = re.compile(rf"(?<![\w.])(?:/[^/\s]+)+/|(?:[\w.+-]+/)+(?={_SOURCE_FILE})")
_LINE_NUMBER = re.compile(rf"({_SOURCE_FILE})(?::\d+)+|,? line \d+")
_DEATHS = {
    "crash": re.compile(r"(.+) (?:aborts|crashes|exits) the process.*"),
    "hang": re.compile(r"(.+) (?:hangs: it timed out|prints more than|answers with more than) .*"),
}


def portable(text: str) -> str:
    """The text without folders and line numbers, which change while a fault stays."""
    return printable(_LINE_NUMBER.sub(r"\1", _FOLDERS.sub("", text)))


def is_cause_of(stored: str, result: Result) -> bool:
    """An id with no detail stands for that id with any detail."""
    own = {
        portable(text) for text in (result.cause, result.cause.partition(":")[0], result.message)
    }
    return not own.isdisjoint(ids_for(result.suite, stored))


@functools.cache
def ids_for(suite: str, stored: str) -> frozenset[str]:
    """The text itself, and the ids that it stands for if release 0.1.0 wrote it."""
    found = {stored}
    for sentence, ids in _released(suite):
        if match := sentence.fullmatch(stored):
            found.update(map(match.expand, ids))
    for death, sentence in _DEATHS.items():
        if match := sentence.fullmatch(stored):
            found.update(f"{death}:{step}" for step in ids_for(suite, match[1]))
    return frozenset(map(portable, found))


@functools.cache
def _released(suite: str) -> list[tuple[re.Pattern[str], list[str]]]:
    import tomllib

    return [
        (re.compile(sentence, re.DOTALL), [ids] if isinstance(ids, str) else ids)
        for file in sorted(Path(__file__).parent.glob("*.toml"))
        if file.name.partition(".")[0] in (suite, "run")
        for sentence, ids in tomllib.loads(file.read_text("utf-8")).items()
    ]
