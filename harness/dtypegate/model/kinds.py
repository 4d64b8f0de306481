"""The record of a kind of subject, such as an enum, a quantizer or a file."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dtypegate.model.spec import SubjectSpec


@dataclass(frozen=True, kw_only=True)
class SubjectKind:
    """A `Suite` publishes it, and a check names it as its `kind`."""

    #: Snapshots hold it, so it never changes.
    name: str
    #: For messages, with its article: "an enum".
    noun: str
    #: Whether a spec is of this kind. Called on the host too, so it imports and runs nothing.
    recognises: Callable[[SubjectSpec], bool]
    #: Called in a worker, for a kind that can be recognised only by importing the target.
    recognises_imported: Callable[[SubjectSpec], bool] = lambda spec: False
    #: Called on the host for every spec, with the folder that its paths are relative to. Returns a
    #: spec of this kind with absolute paths, and any other spec unchanged.
    place: Callable[[SubjectSpec, Path], SubjectSpec] = lambda spec, folder: spec
    #: Called in a worker: the subjects, each with a `name`. Raises `UsageError` for bad input.
    load: Callable[[SubjectSpec], Iterable[Any]]
    #: Called in a worker: the fields of `SubjectInfo` to set for a loaded subject.
    describe: Callable[[Any], Mapping[str, Any]] = lambda subject: {}
    #: The reason given when a check of this kind skips a subject, whose noun replaces `{}`.
    why_not: str = "it does not apply to {}"
    #: Its targets are `pkg.mod:Name`, and its subjects are `Reference`s.
    is_importable: bool = False
    #: Its subjects have `members`, which `diff` and `bench` match between versions.
    has_members: bool = False
    #: Set for a kind that is data, not code. Says whether `diff`'s OLD or NEW names such a subject.
    holds_data: Callable[[str], bool] | None = None
