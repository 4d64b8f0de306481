"""Matching the cause stored in a waiver or a snapshot against the cause of a result.

A cause is an id such as `not-hashable`, or an id and a detail such as `raises:TypeError`. A detail
may end in a list with one item per member; each item is then matched separately.

Release 0.1.0 stored a sentence instead. Each suite's table in this folder maps those sentences, as
regular expressions, to ids; `\\1` is the expression's first group. The table of `run` applies to
every suite, because the harness reports crashes under any check.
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
    """The text without folders and line numbers, which can change while the fault is the same."""
    return printable(_LINE_NUMBER.sub(r"\1", _FOLDERS.sub("", text)))


def is_cause_of(stored: str, result: Result) -> bool:
    """Whether the stored cause matches the result, or at least some of its members."""
    return members_under(stored, result) is not None


def members_under(stored: str, result: Result) -> tuple[str, ...] | None:
    """The result's members that the stored cause matches, or None if it does not match at all.

    An id without a detail matches that id with any detail.
    """
    ids, cause = ids_for(result.suite, stored), portable(result.cause)
    own = {cause, cause.partition(":")[0], portable(result.message)}
    if not own.isdisjoint(ids) or any(_is_shortened(each, cause) for each in ids):
        return result.members
    if not lists_members(result):
        return None
    head, items = _as_list(cause)
    lists = (each.removeprefix(head) for each in ids if each.startswith(head))
    known = {item for each in lists for item in each.split(", ")}
    return tuple(name for name in result.members if items[printable(name)] in known) or None


def lists_members(result: Result) -> bool:
    """Whether the cause ends in an item for each member, as `missing:A, B` and `wrong:A=1` do."""
    head, items = _as_list(portable(result.cause))
    return bool(head and result.members) and all(printable(n) in items for n in result.members)


def _as_list(cause: str) -> tuple[str, dict[str, str]]:
    """Split a cause into the text before its list, and the list's items by member name."""
    head = cause[: cause.partition(", ")[0].partition("=")[0].rfind(":") + 1]
    return head, {item.partition("=")[0]: item for item in cause.removeprefix(head).split(", ")}


def _is_shortened(stored: str, cause: str) -> bool:
    """Whether `stored` is `cause` as release 0.1.0 shortened it.

    That release kept only the start of a list: `+3` means three more items, `+` any number.
    """
    start, plus, more = stored.rpartition("+")
    if not (plus and f"{cause}, ".startswith(f"{start}, ")):
        return False
    return more in ("", str(cause.removeprefix(start).count(", ")))


@functools.cache
def ids_for(suite: str, stored: str) -> frozenset[str]:
    """The stored text itself, plus the ids that it maps to if release 0.1.0 wrote it."""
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
    """The sentences that release 0.1.0 stored for a suite, each with its ids."""
    import tomllib

    return [
        (re.compile(sentence, re.DOTALL), [ids] if isinstance(ids, str) else ids)
        for file in sorted(Path(__file__).parent.glob("*.toml"))
        if file.name.partition(".")[0] in (suite, "run")
        for sentence, ids in tomllib.loads(file.read_text("utf-8")).items()
    ]
