"""What the runner asks of a worker. Every function here runs on the worker's side."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib
import importlib.util
import os
import platform
import traceback
from collections.abc import Iterator
from typing import Any

from dtypegate.authoring import Check, Context, EnumSubject, Finding, Status, Subject
from dtypegate.model.errors import UsageError
from dtypegate.model.spec import SubjectInfo, SubjectSpec
from dtypegate.model.target import Target
from dtypegate.model.wording import describe
from dtypegate.registry import checks_from
from dtypegate.worker import server
from dtypegate.worker.subjects.fingerprint import implementation_of, is_bespoke
from dtypegate.worker.subjects.loaded import subject_named, subjects_of
from dtypegate.worker.subjects.packages import installed_version, package_of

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


def discover(spec: dict[str, Any]) -> list[dict[str, Any]]:
    declared = SubjectSpec.from_json(spec)
    return [_info(subject, declared).to_json() for subject in subjects_of(spec).values()]


def _info(subject: Subject, spec: SubjectSpec) -> SubjectInfo:
    package, version = package_of(Target.parse(spec.target).module)
    info = SubjectInfo(
        name=subject.name,
        kind="quantizer",
        spec=spec,
        family=subject.family,
        package=package,
        version=version,
    )
    if not isinstance(subject, EnumSubject):
        return info
    return dataclasses.replace(
        info,
        kind="enum",
        implementation=implementation_of(subject),
        is_bespoke=is_bespoke(subject),
        member_count=len(subject.members),
        has_mirror=subject.mirror is not None,
    )


def prepare(source: str, check_id: str) -> None:
    """Do a check's slow start-up here, once, rather than in every fork."""
    check = checks_from(source)[check_id]
    for name in check.needs:
        try:
            importlib.import_module(name)
        except Exception as error:
            raise UsageError(f"{name} is installed but broken: {describe(error)}") from None
    if check.warm_up and check.warm_up not in _warmed_up:
        _warmed_up.add(check.warm_up)
        with contextlib.suppress(Exception):  # the check meets the same fault, and can say more
            check.warm_up()


def run(
    source: str, check_id: str, subjects: list[dict[str, Any]], device: str, timeout: float
) -> Iterator[dict[str, Any]]:
    """Run one check on each subject in turn, streaming so that a crash loses nothing."""
    check = checks_from(source)[check_id]
    for entry in subjects:
        context = Context(
            device=device,
            timeout=timeout,
            _crashed=entry["crashed"],
            _announce=lambda attempt: server.send({"item": {"attempt": attempt}}),
        )
        for finding in _findings(check, entry["spec"], entry["name"], context):
            yield {"result": finding.to_result(check, entry["name"]).to_json()}
        yield {"finished": True}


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
