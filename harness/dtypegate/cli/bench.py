"""`dtypegate bench`."""

from __future__ import annotations

import dataclasses

from dtypegate.cli import options
from dtypegate.model.errors import UsageError


def bench(
    old: options.Old,
    new: options.New,
    targets: options.Targets = None,
    stmt: options.Stmt = None,
    setup: options.Setup = None,
    threshold: options.Threshold = None,
    method: options.Method = None,
    with_: options.With = None,
    config: options.Config = None,
    profile: options.Profile = None,
    suites: options.Suites = None,
    recipe: options.Recipe = None,
    path: options.Paths = None,
    python: options.Python = None,
    timeout: options.Timeout = None,
    device: options.Device = None,
    jobs: options.Jobs = None,
    strict: options.Strict = False,
    format: options.Format = None,
    output: options.Output = None,
) -> None:
    """Measure the Python overhead of NEW against OLD."""
    given = {key: value for key, value in locals().items() if key not in ("old", "new")}
    from dtypegate.cli.output import finish, working
    from dtypegate.commands.bench.command import compare_overhead, method_for
    from dtypegate.commands.bench.listing import SUITE
    from dtypegate.commands.versions.provenance import load_and_refuse_stand_ins
    from dtypegate.config.gather import gather_settings
    from dtypegate.environments import prepare_pair

    settings = gather_settings(given.pop("targets") or (), **given)
    if others := set(suites or ()) - {SUITE}:
        raise UsageError(f"bench runs the {SUITE} suite. For {min(others)}, use check or diff.")
    method_for(settings)
    with working(settings) as on_progress:
        before, after = prepare_pair(old, new, settings)
        load_and_refuse_stand_ins([before, after])
        report = compare_overhead(
            settings, before.interpreter, after.interpreter, on_progress=on_progress
        )
    ran = report.environment
    sides = {"old": before.describe(ran["old"]), "new": after.describe(ran["new"])}
    environment = {**ran, "packages": sides["new"]["packages"], **sides}
    finish(dataclasses.replace(report, environment=environment), settings)
