"""The subjects that this worker has loaded, kept so that forks inherit them."""

from __future__ import annotations

import json
import sys
import warnings
from collections.abc import Mapping
from typing import Any

from dtypegate.model.checks import Suite
from dtypegate.model.errors import UsageError
from dtypegate.model.kinds import SubjectKind
from dtypegate.model.spec import SubjectSpec
from dtypegate.model.subjects import Subject
from dtypegate.worker import peers
from dtypegate.worker.plugins import suites_from
from dtypegate.worker.subjects.kinds import BUILT_IN

_by_spec: dict[str, dict[str, Subject]] = {}


def _suites() -> list[Suite]:
    sources = peers.interpreter.kind_sources if peers.interpreter else ()
    return [suite for source in sources for suite in suites_from(source)]


def kind_in_worker(spec: SubjectSpec) -> SubjectKind:
    kinds = [*(kind for suite in _suites() for kind in suite.kinds), *BUILT_IN]
    return next(kind for kind in kinds if kind.recognises(spec) or kind.recognises_imported(spec))


def load(spec: SubjectSpec) -> list[Subject]:
    """Import and resolve everything that the spec names. Raises `UsageError` for what is wrong."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a scan touches deprecated names too
        subjects = list(kind_in_worker(spec).load(spec))
    for validate in filter(None, (suite.validate_loaded for suite in _suites())):
        for subject in subjects:
            validate(subject)
    return subjects


def subjects_of(spec: Mapping[str, Any]) -> dict[str, Subject]:
    key = json.dumps(spec, sort_keys=True)
    if key not in _by_spec:
        _by_spec[key] = {each.name: each for each in load(SubjectSpec.from_json(spec))}
        _put_own_modules_last()
    return _by_spec[key]


def _put_own_modules_last() -> None:
    """Move our modules to the end of `sys.modules`.

    pickle searches every module in order for a name such as `torch.channels_last`. It must find the
    same one as in a user's program, and not a suite's lazy proxy for `torch`.
    """
    for name in [each for each in sys.modules if str(each).startswith("dtypegate")]:
        sys.modules[name] = sys.modules.pop(name)


def subject_named(spec: Mapping[str, Any], name: str) -> Subject:
    """Load a subject in this process from `subject.spec.to_json()` and its name."""
    subjects = subjects_of(spec)
    if name not in subjects:
        raise UsageError(f"{name} was found in one process but is missing in another.")
    return subjects[name]
