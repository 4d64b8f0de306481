"""`dtypegate check`."""

from __future__ import annotations

from dtypegate.cli import options


def check(
    targets: options.Targets = None,
    config: options.Config = None,
    profile: options.Profile = None,
    suites: options.Suites = None,
    mirror: options.Mirror = None,
    header: options.Header = None,
    enum: options.Enum = None,
    include: options.Include = None,
    define: options.Define = None,
    strip_prefix: options.StripPrefix = None,
    subset: options.Subset = False,
    recipe: options.Recipe = None,
    dequantize: options.Dequantize = None,
    path: options.Paths = None,
    python: options.Python = None,
    timeout: options.Timeout = None,
    device: options.Device = None,
    jobs: options.Jobs = None,
    strict: options.Strict = False,
    format: options.Format = None,
    output: options.Output = None,
) -> None:
    """Run the suites on enums and quantizers."""
    given = dict(locals())
    from dtypegate.cli.output import finish, working
    from dtypegate.config.gather import gather_settings
    from dtypegate.engine.run import run_checks

    settings = gather_settings(given.pop("targets") or (), **given)
    with working(settings) as on_progress:
        report = run_checks(settings, on_progress)
    finish(report, settings)
