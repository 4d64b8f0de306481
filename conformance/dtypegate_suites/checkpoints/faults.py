"""A fault in one layer, tensor or file, and grouping such faults into findings."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from dtypegate.authoring import Finding, Status, count

_REPRO = """\
import json

with open({file!r}, "rb") as file:
    header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
    {assertion}
"""


class Fault(NamedTuple):
    cause: str
    members: Sequence[str]
    #: A sentence that names the tensor or the file.
    text: str
    status: Status = Status.FAIL
    #: A file, and statements on its `header` and the open `file` that fail while the fault lasts.
    repro: tuple[str, str] | None = None
    remedy: str = ""


def findings(faults: Iterable[Fault]) -> Iterator[Finding]:
    """One finding for each cause, with the message of its first fault."""
    groups: dict[tuple[Status, str], list[Fault]] = {}
    for fault in faults:
        groups.setdefault((fault.status, fault.cause), []).append(fault)
    for first, *others in groups.values():
        members = list(dict.fromkeys(name for each in (first, *others) for name in each.members))
        more = len({tuple(each.members) for each in (first, *others)}) - 1
        yield Finding(
            first.status,
            first.text + (f"; likewise {count(more, 'other')}" if more > 0 else ""),
            members=members,
            cause=first.cause,
            remedy=first.remedy,
            repro=first.repro and _REPRO.format(file=first.repro[0], assertion=first.repro[1]),
        )
