"""What a comparison asks of a worker. Every function here runs on the worker's side."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

from dtypegate.authoring import Context, Saved
from dtypegate.model.errors import UsageError
from dtypegate.model.target import Target
from dtypegate.model.wording import describe
from dtypegate.registry import checks_from
from dtypegate.worker.subjects.loaded import subject_named


def for_each(
    source: str, check_id: str, jobs: list[dict[str, Any]], device: str, timeout: float
) -> Iterator[dict[str, Any]]:
    """For each job's subject, take the named `recording` or replay what was `saved`."""
    check = checks_from(source)[check_id]
    assert check.comparison is not None
    recordings = {each.name: each for each in check.comparison.recordings}
    context = Context(device=device, timeout=timeout)
    for job in jobs:
        try:
            subject = subject_named(job["spec"], job["name"])
            if "recording" in job:
                answer = recordings[job["recording"]].take(subject, context)
            else:
                assert check.comparison.replay is not None
                findings = check.comparison.replay(subject, context, Saved(**job["saved"]))
                answer = [each.to_result(check, job["name"]).to_json() for each in findings]
        except Exception as error:
            yield {"raised": str(error) if isinstance(error, UsageError) else describe(error)}
        else:
            yield {"answer": answer}


def missing_part(target: str) -> str | None:
    """For a target that did not load: `module` or `name` if that is simply not there."""
    parsed = Target.parse(target)
    try:
        __import__(parsed.module)
    except ModuleNotFoundError as error:
        return "module" if f"{parsed.module}.".startswith(f"{error.name}.") else None
    except BaseException:
        return None
    holder: object = sys.modules[parsed.module]
    for name in parsed.path:
        if (holder := getattr(holder, name, None)) is None:
            return "name"
    return None if parsed.path else "name"


def imports_any(modules: list[str]) -> bool:
    return any(name in sys.modules for name in modules)
