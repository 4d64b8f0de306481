"""What the engine asks of a worker: load subjects, and run checks on them."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib
import importlib.util
import os
import platform
import sys
import traceback
from collections.abc import Iterator
from typing import Any

from dtypegate.model.checks import Check
from dtypegate.model.comparisons import Saved
from dtypegate.model.errors import NotThere, UsageError
from dtypegate.model.findings import Finding
from dtypegate.model.results import FAULTS, Status
from dtypegate.model.spec import SubjectInfo, SubjectSpec
from dtypegate.model.target import Target
from dtypegate.model.wording import describe
from dtypegate.worker import server
from dtypegate.worker.context import Context
from dtypegate.worker.places import place_of
from dtypegate.worker.plugins import find_check
from dtypegate.worker.subjects.loaded import kind_in_worker, subject_named, subjects_of
from dtypegate.worker.subjects.packages import installed_version, package_of
from dtypegate.worker.subjects.references import NoSuchModule

_VERSIONS_THAT_MATTER = ("torch", "triton", "numba", "numpy", "hypothesis")
_warmed_up: set[object] = set()


def survey(needs: list[str]) -> dict[str, Any]:
    """This interpreter's versions, and which of the needed packages it lacks."""
    versions = {name: installed_version(name) for name in _VERSIONS_THAT_MATTER}
    return {
        "python": platform.python_version(),
        "packages": {name: version for name, version in versions.items() if version},
        "missing": [name for name in needs if not _is_installed(name.partition(".")[0])],
    }


def _is_installed(package: str) -> bool:
    spec = importlib.util.find_spec(package)
    return spec is not None and spec.origin is not None  # a bare folder of that name does not count


def load(spec: dict[str, Any]) -> None:
    subjects_of(spec)


def discover(spec: dict[str, Any]) -> dict[str, Any]:
    """The spec's `subjects`; or the `error` that loading them gives, and what is `missing`."""
    declared = SubjectSpec.from_json(spec)
    kind = kind_in_worker(declared)
    target = Target.parse(declared.target) if kind.is_importable else None
    try:
        subjects = subjects_of(spec).values()
    except NotThere as error:
        return {"error": str(error), "missing": "name"}
    except UsageError as error:
        return {"error": str(error), "missing": target and _missing_part(target, error)}
    common: dict[str, Any] = {"kind": kind.name, "spec": declared}
    if target:
        common["package"], common["version"] = package_of(target.module)
    infos = (
        SubjectInfo(name=each.name, **{**common, "place": place_of(each), **kind.describe(each)})
        for each in subjects
    )
    return {"subjects": [info.to_json() for info in infos]}


def _missing_part(target: Target, error: UsageError) -> str | None:
    if (holder := sys.modules.get(target.module)) is None:
        return "module" if isinstance(error, NoSuchModule) else None
    for name in target.path:
        if (holder := getattr(holder, name, None)) is None:
            return "name"
    return None if target.path else "name"


def prepare(source: str, check_id: str) -> None:
    """Do a check's slow start-up here, once, rather than in every fork."""
    check = find_check(source, check_id)
    for name in check.needs:
        try:
            importlib.import_module(name)
        except Exception as error:
            raise UsageError(f"{name} is installed but broken: {describe(error)}") from None
    if check.warm_up and check.warm_up not in _warmed_up:
        _warmed_up.add(check.warm_up)
        # The check will hit the same error, and report it better.
        with contextlib.suppress(Exception):
            check.warm_up()


def run(
    check: list[str], spec: dict[str, Any], name: str, context: dict[str, Any], crashed: list[str]
) -> Iterator[dict[str, Any]]:
    """Run a check, given as its source and id. Results stream, so that a crash loses none."""
    record = find_check(*check)
    given = Context(**context, _crashed=crashed, _announce=lambda it: server.send({"attempt": it}))
    for finding in _findings(record, spec, name, given):
        if finding.status in (*FAULTS, Status.ERROR) and not finding.place:
            with contextlib.suppress(UsageError):
                place = place_of(subject_named(spec, name), *finding.members[:1])
                finding = dataclasses.replace(finding, place=place)
        yield finding.to_result(record, name).to_json()


def take_record(
    check: list[str], spec: dict[str, Any], name: str, context: dict[str, Any], recording: str
) -> object:
    comparison = find_check(*check).comparison
    assert comparison is not None
    take = next(each.take for each in comparison.recordings if each.name == recording)
    return take(subject_named(spec, name), Context(**context))


def replay(
    check: list[str], spec: dict[str, Any], name: str, context: dict[str, Any], saved: Any
) -> list[dict[str, Any]]:
    record = find_check(*check)
    assert record.comparison and record.comparison.replay
    found = record.comparison.replay(subject_named(spec, name), Context(**context), Saved(**saved))
    return [finding.to_result(record, name).to_json() for finding in found]


def _findings(check: Check, spec: dict[str, Any], name: str, context: Context) -> Iterator[Finding]:
    assert check.run is not None
    try:
        yield from check.run(subject_named(spec, name), context)
    except UsageError as error:
        yield Finding(Status.ERROR, str(error))
    except SystemExit as stop:
        os._exit(stop.code if isinstance(stop.code, int) else int(stop.code is not None))
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        yield Finding(
            Status.ERROR,
            f"the check could not finish: {describe(error)}",
            sides={"raised in": f"{place.name}, {place.filename}:{place.lineno}"},
        )
