"""Tells apart failures that share a cause id, such as `save-raises`, and went wrong differently.

Waivers store the id, so it cannot be made finer. The exception or crash in the message can.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from dtypegate.model.results import Result

_FAILURE = re.compile(
    r"""
      (?<=raises\ | \ raise\ ) _?[A-Z]\w+                  # raises Boom
    | (?<=:\ ) _?[A-Z]\w*[a-z]\w* (?=:\ )                  # does not load: Boom: why
    | (?<![\w.<]) [A-Z]\w*(?:Error|Exception) (?=:\ |$)    # fails with KeyError
    | (?:aborts|crashes|exits)\ the\ process
    """,
    re.VERBOSE,
)
_TELLING_SIDES = ("reason", "last output")
_NAME = re.compile(r"\w+(?:\.\w+)*")
_NUMBERS = re.compile(r"(?:-?\b\d[\w.]*(?:[+-]\d+)?(?:, ?)?)+")
# Long messages are clipped, at a word that depends on the length of the names before it.
_WORDS_COMPARED = 20


def evidence(results: Sequence[Result]) -> list[str]:
    """For each result, a text that is equal for those that quote the same exception or crash."""
    # A word that is one subject's own name may be a plain word for another, so equal quotations
    # get the same text whatever their subjects are called.
    by_quotation: dict[str, str] = {}
    probed: dict[tuple[str, str, str], str] = {}
    texts = []
    for result in results:
        quoted = _quotation(result)
        if quoted not in by_quotation:
            by_quotation[quoted] = _without_particulars(quoted, result)
        texts.append(by_quotation[quoted])
        probed[result.subject, result.check, result.cause or result.message] = texts[-1]
    return [
        probed.get((result.shared_with, result.check, result.cause), text)
        if result.shared_with
        else text
        for result, text in zip(results, texts, strict=True)
    ]


def failure_kind(result: Result) -> str:
    """The type of the exception in the message, or how the process ended; else empty."""
    found = _first_failure(result)
    return found[0] if found else ""


def _first_failure(result: Result) -> re.Match[str] | None:
    found = (each for each in _FAILURE.finditer(result.message) if each[0] not in _names(result))
    return next(found, None)


def _quotation(result: Result) -> str:
    """The message from its first exception or crash on, and the sides that tell more of it."""
    found = _first_failure(result)
    quoted = found and result.message[found.start() :]
    return "\n".join(filter(None, [quoted, *map(result.sides.get, _TELLING_SIDES)]))


def _names(result: Result) -> set[str]:
    """Of the subject and its members."""
    name = result.subject.partition("(")[0].rpartition(":")[2].rpartition(".")[2]
    return {name.strip("_"), *result.members}


def _without_particulars(text: str, result: Result) -> str:
    """Blanks numbers and the names of the subject, its module and its members."""
    module, own = result.subject.partition(":")[0], _names(result)

    def blank(word: re.Match[str]) -> str:
        parts = word[0].split(".")
        is_own = word[0] in own or any({part, part.strip("_")} & own for part in parts)
        return "_" if is_own or word[0] == module else word[0]

    lines = _NUMBERS.sub("0", _NAME.sub(blank, text)).splitlines()
    return "\n".join(" ".join(line.split()[:_WORDS_COMPARED]) for line in lines)
