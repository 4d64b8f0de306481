"""`dtypegate diff`: open OLD and NEW, compare them, and report what NEW breaks."""

from __future__ import annotations

import contextlib
import dataclasses
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from dtypegate.authoring import Check, Finding, SubjectSpec
from dtypegate.commands.versions import snapshot_file
from dtypegate.commands.versions.comparing import compare_sides, unrunnable_suites
from dtypegate.commands.versions.data import kind_of_data, open_data
from dtypegate.commands.versions.live import LiveSide
from dtypegate.commands.versions.provenance import require_own_code
from dtypegate.commands.versions.snapshot_file import Snapshot
from dtypegate.commands.versions.stored import Side, StoredSide, own_subjects
from dtypegate.commands.versions.tracing import trace
from dtypegate.config.settings import Settings
from dtypegate.config.validation import validate
from dtypegate.engine.interrupts import Interrupted
from dtypegate.engine.plan import choose_checks
from dtypegate.engine.pool import in_threads
from dtypegate.engine.run import judge, require_subjects
from dtypegate.engine.runner import OnProgress
from dtypegate.environments import Source, describe_pair, parse_source, prepare, prepare_pair
from dtypegate.model.errors import UsageError
from dtypegate.model.results import Report, Result, Status
from dtypegate.registry import LOAD, registry

_REFUSED = (
    "its target is a call, or it has values, and a snapshot is not trusted to run those. Name the "
    "target, or pass the config or profile that declares it"
)


def run_diff(
    old: str,
    new: str,
    settings: Settings,
    *,
    named_suites: Sequence[str] = (),
    named_subjects: bool = True,
    base: str | None = None,
    on_progress: OnProgress | None = None,
) -> Report:
    """Compare OLD with NEW.

    If no target or profile named the subjects, a snapshot supplies its own. OLD and NEW may then
    also be data subjects such as checkpoints, and `base` applies to both.
    """
    started = time.monotonic()
    refused: list[SubjectSpec] = []
    if kind := None if named_subjects else kind_of_data(old, new):
        settings = dataclasses.replace(
            settings, subjects=(), suites=tuple(named_suites), required_suites=tuple(named_suites)
        )
        opened = open_data(old, new, kind, base, settings, on_progress)
    else:
        sources = parse_source(old), parse_source(new)
        snapshots = {
            source: snapshot_file.read(Path(source.value))
            for source in sources
            if source.kind == "snapshot"
        }
        if snapshots and not named_subjects:
            usable, refused = own_subjects(next(iter(snapshots.values())), settings.subjects)
            if not usable:
                raise UsageError(f"cannot compare {refused[0].label}: {_REFUSED}.")
            settings = dataclasses.replace(
                settings, subjects=tuple(usable), required_suites=tuple(named_suites)
            )
            validate(settings)
        require_subjects(settings)
        opened = open_sides(*sources, settings, snapshots)
    checks = _checks(settings, named_suites)
    with opened as (before, after):
        try:
            found = compare_sides(before, after, checks, on_progress)
        except Interrupted as stop:
            found = judged(stop.report.results, before, after, settings)
            sides = describe_pair(before.description, after.description)
            raise Interrupted(Report("diff", found, sides)) from None
    found += unrunnable_suites(found, settings.required_suites)
    warning = Finding(Status.WARN, f"not compared: {_REFUSED}", cause="call-in-snapshot")
    found += [warning.to_result(LOAD, spec.label) for spec in refused]
    return Report(
        "diff",
        judged(found, before, after, settings),
        describe_pair(before.description, after.description),
        time.monotonic() - started,
    )


def judged(found: Sequence[Result], old: Side, new: Side, settings: Settings) -> list[Result]:
    """Apply the waivers. None is reported as stale, because the faults found depend on OLD."""
    return judge(found, {**old.subjects, **new.subjects}.values(), settings)


def _checks(settings: Settings, named: Sequence[str]) -> list[Check]:
    for name in named:
        if not any(check.run or check.comparison for check in registry().suite(name).checks):
            raise UsageError(f"`diff` does not run the {name} suite. Use `dtypegate bench`.")
    return choose_checks(settings, named, comparing=True)


@contextlib.contextmanager
def open_sides(
    old: Source, new: Source, settings: Settings, snapshots: dict[Source, Snapshot]
) -> Iterator[tuple[Side, Side]]:
    if snapshots:
        before, after = (
            StoredSide(source.label, snapshots[source], settings.subjects)
            if source in snapshots
            else LiveSide(prepare(source, settings))
            for source in (old, new)
        )
    else:
        before, after = map(LiveSide, prepare_pair(old, new, settings))
    live = [side for side in (before, after) if isinstance(side, LiveSide)]
    try:
        in_threads(LiveSide.load, live, settings.jobs, *(side.pool for side in live))
        traced = [trace(side.source, side) for side in live]
        require_own_code(traced)
        for side, provenance in zip(live, traced, strict=True):
            side.description = provenance.describe()
        yield before, after
    finally:
        for side in live:
            side.pool.close()
