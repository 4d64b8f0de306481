"""Refusing settings that have the right types but make no sense, before any worker starts."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from dtypegate.config.overhead import validate_overhead
from dtypegate.config.settings import Settings
from dtypegate.config.waivers import Waiver
from dtypegate.model.errors import UsageError
from dtypegate.model.file_target import FileTarget, named_targets
from dtypegate.model.spec import SubjectSpec
from dtypegate.model.target import Target, parse_value
from dtypegate.registry import registry


def validate(settings: Settings) -> None:
    if not settings.timeout > 0:
        raise UsageError(f"timeout must be above 0 seconds, not {settings.timeout:g}.")
    if settings.jobs < 1:
        raise UsageError(f"jobs must be 1 or more, not {settings.jobs}.")
    for folder in settings.path:
        if not Path(folder).exists():
            raise UsageError(f"the folder {folder} does not exist. Fix --path or `path`.")
    _validate_suites(settings.suites)
    validate_overhead(settings)
    for spec in settings.subjects:
        _validate_subject(spec)
    for waiver in settings.waivers:
        _validate_waiver(waiver)


def _validate_suites(names: Iterable[str]) -> None:
    for name in names:
        registry().suite(name)


def _validate_subject(spec: SubjectSpec) -> None:
    _validate_suites(spec.suites)
    target = spec.target if registry().kind_of(spec).is_importable else None
    for text in (target, spec.mirror, spec.dequantize, *spec.roundtrip, *spec.maps):
        if text is not None and not (text in named_targets(spec) and FileTarget.of(text, spec)):
            Target.parse(text)
    for text in spec.values:
        parse_value(text)
    if spec.values and (spec.mirror or spec.header):
        raise UsageError(
            f"{spec.label}: values have no names to pair with a mirror or a header. Declare the "
            "target twice: once with the values, and once with the mirror or header."
        )
    if spec.enum and not spec.header:
        raise UsageError(f"{spec.label}: --enum names an enum in a header, so add --header FILE.")
    if spec.recipe and (spec.mirror or spec.header):
        raise UsageError(
            f"{spec.label}: a recipe is for a function, a mirror or header for an enum."
        )
    if spec.match == "bytes" and not spec.recipe:
        raise UsageError(f"{spec.label}: --match bytes needs a --recipe, or --recipe auto.")
    if spec.tolerance and (not spec.recipe or spec.match == "values"):
        raise UsageError(
            f"{spec.label}: `tolerance` is for bytes, so it needs a recipe and no --match values."
        )
    if not 0 <= spec.tolerance < 1:
        raise UsageError(f"{spec.label}: `tolerance` is a relative error, from 0 to below 1.")
    for suite in registry().suites.values():
        if suite.validate:
            suite.validate(spec)


def _validate_waiver(waiver: Waiver) -> None:
    try:
        registry().matching(waiver.check)
    except UsageError as error:
        raise UsageError(f"the waiver for {waiver.subject}: {error}") from None
    if waiver.versions is not None:
        from packaging.specifiers import InvalidSpecifier, SpecifierSet

        try:
            SpecifierSet(waiver.versions)
        except InvalidSpecifier:
            raise UsageError(
                f"the waiver for {waiver.subject}: {waiver.versions!r} is not a version range. "
                "Write one such as '>=1.2,<2'."
            ) from None
