"""Loading members that another version saved. `diff` runs these checks."""

from __future__ import annotations

import base64
import io
import pickle
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from dtypegate.authoring import (
    Check,
    Comparison,
    Context,
    EnumSubject,
    Finding,
    Recording,
    Saved,
    Status,
)
from dtypegate_suites.enums.member_table import MEMBERS
from dtypegate_suites.suites.pickle.allow_list import load_error
from dtypegate_suites.suites.pickle.copies import difference
from dtypegate_suites.suites.pickle.loaded import LoadChecker, silent_first
from dtypegate_suites.suites.pickle.restricted import Refused, RestrictedLoader

# What torch.save writes, and Python's default: the two spell nested and named things differently.
_PROTOCOLS = (2, 4)
_LARGEST_PICKLE = 2**26
_NOTHING_SAVED = "no member can be saved and loaded even within one version"
_ALL_UNSTABLE = "`unstable_values` covers every member"


def _dumped(subject: EnumSubject) -> dict[tuple[int, str], bytes]:
    dumped = {}
    for protocol in _PROTOCOLS:
        for member in subject.members:
            with suppress(Exception):
                dumped[protocol, member.name] = pickle.dumps(member.obj, protocol)
    return dumped


def _sound(subject: EnumSubject) -> dict[tuple[int, str], bytes]:
    """The pickles that their own version reads back. Other checks report the rest."""
    members, sound = {member.name: member for member in subject.members}, {}
    for (protocol, name), data in _dumped(subject).items():
        with suppress(Exception):
            if difference(members[name], pickle.loads(data)) is None:
                sound[protocol, name] = data
    return sound


def _take_pickles(subject: EnumSubject, context: Context) -> dict[str, dict[str, str]]:
    record: dict[str, dict[str, str]] = {}
    for (protocol, name), data in _sound(subject).items():
        record.setdefault(f"protocol {protocol}", {})[name] = base64.b64encode(data).decode()
    return record


def _load_pickles(
    subject: EnumSubject, context: Context, saved: Saved, *, backwards: bool
) -> Iterator[Finding]:
    checker = LoadChecker(subject, context, saved, backwards)
    own = set(_dumped(subject).values())
    load = pickle.loads if saved.trusted else RestrictedLoader(subject, own).loads
    reported = set()
    if not saved.records[PICKLES.name]:
        yield Finding(Status.SKIP, _NOTHING_SAVED)
    elif not any(map(checker.matters, checker.writer.values)):
        yield Finding(Status.SKIP, _ALL_UNSTABLE)
    for pickles in saved.records[PICKLES.name].values():
        for name, text in pickles.items():
            if name in reported or not checker.matters(name):
                continue
            data = base64.b64decode(text, validate=True)
            try:
                # Bytes that this version writes itself are safe, whatever reducer they use.
                finding = checker.loaded(name, (pickle.loads if data in own else load)(data))
            except (Exception, SystemExit) as error:
                finding = checker.raised(name, error)
            if finding:
                reported.add(name)
                yield finding


def _take_checkpoint(subject: EnumSubject, context: Context) -> dict[str, Any]:
    import torch

    try:
        file = _checkpoint_of(subject)
        if not (loaded := torch.load(io.BytesIO(file), weights_only=False)):
            return {}
    except Exception:
        return {}
    members = {member.name: member for member in subject.members}
    if any(difference(members[name], obj) for name, obj in loaded.items()):
        return {}
    return {"weights_only": _refusal(file) is None, "file": base64.b64encode(file).decode()}


def _checkpoint_of(subject: EnumSubject) -> bytes:
    import torch

    file = io.BytesIO()
    torch.save({member.name: member.obj for member in subject.members}, file)
    return file.getvalue()


def _refusal(file: bytes) -> str | None:
    """Why a plain `torch.load`, with no allow-list but the library's own, does not take it."""
    import torch

    try:
        torch.load(io.BytesIO(file), weights_only=True)
    except Exception as error:
        return load_error(error)
    return None


def _pickle_in(file: bytes) -> bytes:
    with zipfile.ZipFile(io.BytesIO(file)) as archive:
        name = next(each for each in archive.namelist() if each.endswith("/data.pkl"))
        with archive.open(name) as entry:
            return entry.read(_LARGEST_PICKLE)


def _load_checkpoint(
    subject: EnumSubject, context: Context, saved: Saved, *, backwards: bool
) -> Iterable[Finding]:
    import torch

    if not (record := saved.records[CHECKPOINT.name]):
        return [Finding(Status.SKIP, _NOTHING_SAVED)]
    checker = LoadChecker(subject, context, saved, backwards)
    file = base64.b64decode(record["file"])
    data, own = _pickle_in(file), b""
    with suppress(Exception):
        own = _pickle_in(_checkpoint_of(subject))
    names = list(filter(checker.matters, checker.writer.values))
    if not names:
        return [Finding(Status.SKIP, _ALL_UNSTABLE)]
    try:
        if saved.trusted:
            loaded = torch.load(io.BytesIO(file), weights_only=False)
        elif data == own:
            loaded = pickle.loads(data)
        else:
            loaded = RestrictedLoader(subject, _dumped(subject).values()).loads(data)
        findings = [found for name in names if (found := checker.loaded(name, loaded[name]))]
    except (Exception, SystemExit) as error:
        # One bad member makes the whole file fail. The pickles of single members show which.
        singles = list(_load_pickles(subject, context, saved, backwards=backwards))
        if (
            singles
            or isinstance(error, Refused)
            or checker.writer.unstable | checker.reader.unstable
        ):
            return singles
        return [checker.raised(name, error) for name in names]
    if not findings and record["weights_only"] and (reason := _refusal(file)):
        writer, reader = ("NEW", "OLD") if backwards else ("OLD", "NEW")
        refuses = f"{reader} refuses {writer}'s files, which load where they were written"
        status = Status.WARN if backwards else Status.FAIL
        message = f"with weights_only=True, {refuses}: {reason}"
        return [Finding(status, message, cause=f"weights-only-refuses:{reader}")]
    return findings


PICKLES = Recording("pickles", _take_pickles)
CHECKPOINT = Recording("torch.save", _take_checkpoint)

_FORWARDS = {
    "why": "A saved member that loads as a different one silently corrupts a model. This is the "
    "most serious fault that `diff` finds.",
    "remedy": "Add members only at the end, and keep the class and its reducer importable under "
    "their old names.",
}
_BACKWARDS = {
    "why": "Rollbacks and clusters in the middle of an upgrade read new files with old code.",
    "remedy": "If that matters to your users, ship a release that reads the new form before one "
    "that writes it.",
    "severity": "warn",
}


def _check(id: str, *, with_torch: bool, backwards: bool) -> Check:
    file, members = ("`torch.save` file", "members") if with_torch else ("pickle", "member")
    written, reader = ("NEW writes", "OLD") if backwards else ("OLD wrote", "NEW")
    law = f"A {file} that {written} means the same {members} in {reader}."
    load: Callable[..., Iterable[Finding]] = _load_checkpoint if with_torch else _load_pickles
    comparison = Comparison(
        recordings=(MEMBERS, PICKLES, CHECKPOINT) if with_torch else (MEMBERS, PICKLES),
        replay=lambda *arguments: silent_first(load(*arguments, backwards=backwards)),
        backwards=backwards,
    )
    fields: dict[str, Any] = _BACKWARDS if backwards else _FORWARDS
    needs = ("torch",) if with_torch else ()
    return Check(id=id, law=law, needs=needs, comparison=comparison, **fields)


CHECKS = (
    _check("pickle.old_pickles", with_torch=False, backwards=False),
    _check("pickle.old_checkpoints", with_torch=True, backwards=False),
    _check("pickle.new_pickles", with_torch=False, backwards=True),
    _check("pickle.new_checkpoints", with_torch=True, backwards=True),
)
