"""Layering the config, a profile and the caller's options into one `Settings`."""

from __future__ import annotations

import dataclasses
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dtypegate.config.file import nearest_pyproject, read_config, with_absolute_paths
from dtypegate.config.overhead import read_thresholds
from dtypegate.config.settings import Settings
from dtypegate.config.tables import read_table
from dtypegate.config.validation import validate
from dtypegate.model.errors import UsageError, unknown
from dtypegate.model.spec import SubjectSpec
from dtypegate.registry import profiles

_RUN_KEYS = {each.metadata.get("key") or each.name for each in dataclasses.fields(Settings)}
_SUBJECT_KEYS = {each.name for each in dataclasses.fields(SubjectSpec)} - _RUN_KEYS - {"files"}


def gather_settings(
    targets: Sequence[str] = (),
    *,
    config: str | os.PathLike[str] | None = None,
    profile: str | None = None,
    **options: Any,
) -> Settings:
    """Merge the settings: options override a profile, and a profile the config.

    Waivers and paths are concatenated instead. `options` are config keys, of the run or of a
    subject. One that is None, False or empty counts as not given. `with_` means `with`.
    """
    if profile is not None and targets:
        raise UsageError("a profile brings its own subjects. Give targets or --profile, not both.")
    layers = [_from_config(config), _from_profile(profile), _from_options(targets, options)]
    if targets or profile or "stmt" in layers[2]:  # each replaces the config's subjects
        layers[0].update(subjects=(), stmt=())
    values: dict[str, Any] = {}
    for layer in layers:
        paths = (*layer.get("path", ()), *values.get("path", ()))
        waivers = (*values.get("waivers", ()), *layer.get("waivers", ()))
        thresholds = {**values.get("thresholds", {}), **layer.get("thresholds", {})}
        values.update(layer, path=paths, waivers=waivers, thresholds=thresholds)
    if "setup" in layers[2] and not values.get("stmt"):
        raise UsageError("--setup prepares for a statement, so add --stmt CODE.")

    # The config's suites were named for its own subjects, and may not apply to others.
    named_for_these = "suites" in layers[2] or not (targets or profile)
    settings = Settings(
        **values,
        required_suites=values.get("suites", ()) if named_for_these else (),
        narrows_subjects=bool(targets or (profile and layers[0].get("waivers"))),
        narrows_suites="suites" in layers[2],
    )
    validate(settings)
    return dataclasses.replace(settings, subjects=_uniquely_named(settings.subjects))


def _from_config(config: str | os.PathLike[str] | None) -> dict[str, Any]:
    file = nearest_pyproject() if config is None else Path(config)
    values = read_config(file, required=config is not None) if file else {}
    if file and values:
        try:
            validate(Settings(**values))
        except UsageError as error:
            raise UsageError(f"{file}: {error}") from None
        if (home := file.absolute().parent) != Path.cwd():
            values["path"] = (*values.get("path", ()), str(home))
    return values


def _from_profile(name: str | None) -> dict[str, Any]:
    if name is None:
        return {}
    if name not in (known := profiles()):
        raise unknown("profile", name, known)
    return {"suites": (), **read_config(known[name], required=True)}


def _from_options(targets: Sequence[str], options: Mapping[str, Any]) -> dict[str, Any]:
    given = {
        key.removesuffix("_"): _plain(value)
        for key, value in options.items()
        if value is not None and value is not False and value not in ([], ())
    }
    if isinstance(given.get("threshold"), list):
        given.update(read_thresholds(given.pop("threshold")))
    if unknown_keys := given.keys() - _RUN_KEYS - _SUBJECT_KEYS:
        raise unknown("option", min(unknown_keys), _RUN_KEYS | _SUBJECT_KEYS)
    for_subjects = {key: given.pop(key) for key in _SUBJECT_KEYS & given.keys()}
    if for_subjects and not targets:
        flags = ", ".join(f"--{key.replace('_', '-')}" for key in sorted(for_subjects))
        raise UsageError(f"{flags} must go with a target. In a config, set it on the subject.")
    if targets:
        given["subject"] = [{"target": target, **for_subjects} for target in targets]
    return with_absolute_paths(read_table(given, Settings, "options"), Path.cwd())


def _plain(value: Any) -> Any:
    """The value with TOML's types: lists for collections, and strings for paths."""
    if isinstance(value, (list, tuple, set, frozenset)):
        return [_plain(each) for each in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _uniquely_named(specs: Sequence[SubjectSpec]) -> tuple[SubjectSpec, ...]:
    """Name the entries of a repeated target by their recipe, op, mirror or header."""
    distinct = list({repr(spec): spec for spec in specs}.values())
    uses = Counter(spec.label for spec in distinct)
    named: dict[str, SubjectSpec] = {}
    for spec in distinct:
        against = spec.recipe or spec.op or spec.mirror or spec.enum or _file_names(spec.header)
        if uses[spec.label] > 1 and against and not spec.name:
            spec = dataclasses.replace(spec, name=f"{spec.target}[{against}]")
        if named.setdefault(spec.label, spec) is not spec:
            raise UsageError(f"{spec.label} is declared twice. Give one entry a `name` of its own.")
    return tuple(named.values())


def _file_names(paths: Sequence[str]) -> str:
    return ",".join(Path(path).name for path in paths)
